"""Comparing two jobs, baselines and gates."""

import typer

commands = typer.Typer()
