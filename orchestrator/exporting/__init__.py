"""Cases, results and notices as CSV and JSON Lines, written as they are read."""
