"""Stored replies for the replay provider."""
