"""Connections, column types and migrations."""
