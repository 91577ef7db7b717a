"""Reading the files that teams already have as cases."""
