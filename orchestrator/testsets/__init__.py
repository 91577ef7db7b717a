"""Test sets: cases, grading rules and environments."""
