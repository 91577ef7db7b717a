"""Auditing a test set, and drafting cases for one from work that people completed."""
