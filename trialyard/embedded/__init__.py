"""The embedded stack: real Postgres, Redis and every role, started on demand for one user."""
