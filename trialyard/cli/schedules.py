"""Schedules and their alerts."""

import typer

commands = typer.Typer()
