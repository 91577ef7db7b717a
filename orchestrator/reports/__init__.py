"""What a job found."""
