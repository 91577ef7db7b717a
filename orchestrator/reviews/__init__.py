"""Candidate cases, the review queue, its labels, and what they say of each judge."""
