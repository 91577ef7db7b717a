"""Dropping old transcripts, and erasing a case. Scores and costs outlive both."""
