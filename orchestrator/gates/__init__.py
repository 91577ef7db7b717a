"""Rules that a job must meet, the baselines that they name, and overrides."""
