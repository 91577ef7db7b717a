"""Projects, tokens and roles."""
