"""The `trialyard` command."""
