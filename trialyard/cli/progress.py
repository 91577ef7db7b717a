"""Following a job until it ends: a bar on a terminal, plain lines anywhere else."""

import math
import time
from collections.abc import Iterable

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from orchestrator.jobs.views import Job
from orchestrator.numerals import counted, usd
from trialyard.cli.terminal import err, plain, tell

_SECONDS_BETWEEN_LINES = 10


def show_progress(states: Iterable[Job]) -> None:
    if err.is_interactive:
        _draw_bar(states)
    else:
        _print_lines(states)


def _draw_bar(states: Iterable[Job]) -> None:
    words = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(bar_width=20), MofNCompleteColumn(), TimeElapsedColumn(), words)
    with Progress(*columns, console=err, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        for job in states:
            bar.update(
                task,
                total=job.progress.total,
                completed=job.progress.ended,
                description=plain(_so_far(job)).plain,
            )


def _print_lines(states: Iterable[Job]) -> None:
    printed_at, was_down = -math.inf, False
    for job in states:
        is_down = bool(job.waiting and job.waiting.stops_at)
        if not job.active or is_down != was_down or time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES:
            tell(f"{job.progress.ended:,} of {counted(job.progress.total, 'trial')}: {_so_far(job)}")
            printed_at, was_down = time.monotonic(), is_down


def _so_far(job: Job) -> str:
    if job.status == "queued":
        return "queued"
    counts = job.progress
    cost = "cost unknown" if job.cost_usd is None else usd(job.cost_usd)
    words = f"{counts.passed:,} passed, {counts.failed:,} failed, {counted(counts.error, 'error')}, {cost}"
    return f"{words}. {job.waiting.describe()}" if job.waiting else words
