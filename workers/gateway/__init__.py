"""What every model call passes through: caps, rate limits, retries and the journal."""
