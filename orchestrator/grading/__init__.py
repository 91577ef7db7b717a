"""Pure functions from a trial's record to its grade."""
