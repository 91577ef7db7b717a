"""Pipelines: the thing under test."""
