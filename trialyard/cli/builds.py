"""Building a test set from a written policy."""

import typer

commands = typer.Typer()
