"""Jobs that run by the calendar."""
