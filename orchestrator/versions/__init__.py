"""Immutable, content-addressed uploads."""
