"""Metrics, and the lifecycle of models."""

import typer

commands = typer.Typer()
