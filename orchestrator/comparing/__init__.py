"""What differs between two jobs, paired by case."""
