"""Dropping old transcripts, and erasing a case."""

import typer

commands = typer.Typer()
