"""A job's report as one HTML file that needs no other, and no service."""

import base64
import hashlib
from collections import defaultdict
from dataclasses import replace
from itertools import chain, islice, zip_longest

import sqlalchemy as sa
from markupsafe import Markup

from api.web.job_figures import cases_that_fit, read_figures
from api.web.rendering import STATIC, fill
from api.web.trial_reading import read_trial
from orchestrator.access.caller import Caller
from orchestrator.database.engine import snapshot
from orchestrator.trials.grid import Grid, GridFilter, read_grid

MOST_TRIALS = 20
_MOST_CASES, _MOST_CELLS = 500, 5000


def report_file(engine: sa.Engine, caller: Caller, job_id: str, revision: int | None) -> str:
    caller.require("viewer")
    # The file is made to be passed around, so not even an admin's holds a held-out case.
    reader = replace(caller, role="viewer")
    figures = read_figures(engine, reader, job_id, revision)
    with snapshot(engine) as db:
        size = cases_that_fit(figures.plan, _MOST_CELLS, _MOST_CASES)
        grid = read_grid(db, reader, job_id, GridFilter(), size=size)
        readings = [read_trial(db, reader, trial_id) for trial_id in _examples(grid)]
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("app.css", "job.css"))
    anchors = {reading.trial.id: f"#trial-{reading.trial.id}" for reading in readings}
    return fill(
        "report_file.html",
        figures=figures,
        grid=grid,
        readings=readings,
        anchors=anchors,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        visitor=None,
    )


def _examples(grid: Grid) -> list[int]:
    """One trial for each way in which a case went wrong, taken from each category in turn."""
    by_category: defaultdict[str | None, dict[str, int]] = defaultdict(dict)
    for row in grid.rows:
        for cell in row.cells:
            if cell.status in ("failed", "error"):
                by_category[cell.category].setdefault(row.case_id, cell.id)
    in_turn = chain.from_iterable(zip_longest(*(found.values() for found in by_category.values())))
    return list(islice((trial_id for trial_id in in_turn if trial_id is not None), MOST_TRIALS))
