"""Drafting cases, and auditing a test set."""

import typer

commands = typer.Typer()
