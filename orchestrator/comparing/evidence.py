"""Giving the items of a comparison or a gate the ids of the trials behind them."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

import sqlalchemy as sa

from orchestrator.comparing.fields import INVENTED
from orchestrator.comparing.views import CaseChange, FieldChange, Share
from orchestrator.results.cases import Outcome, Results
from orchestrator.trials.tables import trials

Change = TypeVar("Change", CaseChange, FieldChange)

_MOST_TRIALS = 10


def link_trials(
    db: sa.Connection,
    changes: list[Change],
    baseline: Results | None,
    candidate: Results,
    *,
    invented: bool = False,
) -> list[Change]:
    def shows(change: Change, outcome: Outcome) -> bool:
        if isinstance(change, CaseChange):
            return not outcome.passed
        name = (change.step, change.field)
        return any(fault[:2] == name and (fault.kind == INVENTED or not invented) for fault in outcome.faults)

    for side, results in (("baseline", baseline), ("candidate", candidate)):
        if results is not None:
            ids = _trial_ids(db, results, changes, shows)
            changes = [
                change.model_copy(update={side: _with(getattr(change, side), found)})
                for change, found in zip(changes, ids, strict=True)
            ]
    return changes


def _with(share: Share, trial_ids: list[int]) -> Share:
    return share.model_copy(update={"trial_ids": trial_ids})


def _trial_ids(
    db: sa.Connection, results: Results, changes: list[Change], shows: Callable[[Change, Outcome], bool]
) -> list[list[int]]:
    def keys(change: Change) -> Iterable[tuple[str, int]]:
        case = results.cases.get(change.case_id)
        outcomes = enumerate(case.trials if case else ())
        found = ((change.case_id, index) for index, outcome in outcomes if outcome and shows(change, outcome))
        return islice(found, _MOST_TRIALS)

    wanted = [list(keys(change)) for change in changes]
    if not (flat := [key for some in wanted for key in some]):
        return [[] for _ in changes]
    query = sa.select(trials.c.case_id, trials.c["index"], trials.c.id).where(
        trials.c.job_id == results.totals.job_id,
        trials.c.case_id == sa.any_(sa.literal(sorted({case for case, _ in flat}), sa.ARRAY(sa.Text))),
        trials.c["index"] <= max(index for _, index in flat),
    )
    ids = {(case_id, index): trial_id for case_id, index, trial_id in db.execute(query)}
    return [[ids[key] for key in some] for some in wanted]
