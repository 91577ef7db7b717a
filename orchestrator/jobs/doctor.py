"""Telling the jobs of `trialyard doctor --model` from those that measure something."""

DOCTOR = "trialyard-doctor"
"""The name of their test set and of their pipeline."""
