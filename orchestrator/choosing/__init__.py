"""Choosing a model for each step of a pipeline. Start at `advancing.py`; docs/choosing.md has the method."""
