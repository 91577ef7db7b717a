"""Proofs and levels of a test set's cases."""

import typer

commands = typer.Typer()
