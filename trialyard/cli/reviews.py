"""Candidate cases, the review queue and its labels."""

import typer

commands = typer.Typer()
