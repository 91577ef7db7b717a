"""What `/metrics` shows, kept in small tables so that a scrape reads no trial."""
