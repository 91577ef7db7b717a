"""Every table, for the migrations to be checked against."""

from importlib import import_module
from pathlib import Path

from orchestrator.database.columns import metadata

__all__ = ["metadata"]

for _tables in sorted(Path(__file__).parents[1].glob("*/tables.py")):
    import_module(f"orchestrator.{_tables.parent.name}.tables")
