"""Which models are on their way out, and who still uses them."""
