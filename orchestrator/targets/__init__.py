"""Which deployed services a job may use, and whose turn it is at each."""
