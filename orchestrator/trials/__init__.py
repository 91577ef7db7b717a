"""Trials: what happened in one run of one case."""
