"""Grading a form field by field."""
