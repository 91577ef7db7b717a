"""Pure functions from counts to estimates with intervals."""
