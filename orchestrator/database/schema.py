"""Every table, for the migrations to be checked against."""

from orchestrator.access import tables as access
from orchestrator.calls import tables as calls
from orchestrator.database.columns import metadata
from orchestrator.jobs import tables as jobs
from orchestrator.recordings import tables as recordings
from orchestrator.reports import tables as reports
from orchestrator.testsets import tables as testsets
from orchestrator.trials import tables as trials
from orchestrator.versions import tables as versions
from orchestrator.work import tables as work

__all__ = [
    "access",
    "calls",
    "jobs",
    "metadata",
    "recordings",
    "reports",
    "testsets",
    "trials",
    "versions",
    "work",
]
