"""Choosing a model per step."""

import typer

commands = typer.Typer()
