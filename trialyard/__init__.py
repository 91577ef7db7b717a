"""Trialyard: a distributed eval service for LLM pipelines and agents."""
