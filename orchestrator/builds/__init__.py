"""Building a test set from a written policy: what is asked, what a model is told, and what is kept."""
