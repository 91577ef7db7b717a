"""The share of required actions in two jobs, paired by case."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.comparing.figures import paired_rate
from orchestrator.comparing.pairing import match
from orchestrator.errors import ConflictError
from orchestrator.jobs.queries import job_row
from orchestrator.results.cases import Totals
from orchestrator.results.store import read_results
from orchestrator.scenarios.discrimination_views import PairedActions
from orchestrator.statistics import paired
from orchestrator.statistics.passes import Tally
from orchestrator.statistics.shuffling import Pair
from orchestrator.trials.tables import trials

_Tallies = defaultdict[tuple[str, str | None], Tally]
"""Of actions, by case and party. None stands for both parties."""


def compare_actions(engine: sa.Engine, caller: Caller, job_id: str, baseline_id: str) -> PairedActions:
    baseline, candidate = (read_results(engine, caller, one) for one in (baseline_id, job_id))
    ids = [case.baseline.id for case in match(baseline, candidate, shared_cases=False)]
    with engine.connect() as db:
        before, after = (_tallies(db, caller, side.totals) for side in (baseline, candidate))
    rates = {}
    for party in (None, "agent", "customer"):
        pairs = Counter(Pair(before[case_id, party], after[case_id, party]) for case_id in ids)
        if found := paired.difference(pairs):
            rates[party] = paired_rate(found, len(ids))
    return PairedActions.model_validate({"all": rates.pop(None, None), "by": rates})


def _tallies(db: sa.Connection, caller: Caller, totals: Totals) -> _Tallies:
    graded = trials.c.status.in_(["passed", "failed"]) & ~trials.c.follow_up
    query = sa.select(trials.c.case_id, trials.c.actions).where(trials.c.job_id == totals.job_id, graded)
    found: _Tallies = defaultdict(lambda: Tally(0, 0))
    for case_id, actions in db.execute(query):
        for party, (done, required) in (actions or {}).items():
            for key in ((case_id, party), (case_id, None)):
                found[key] = Tally(found[key].graded + required, found[key].passed + done)
    if job_row(db, caller, totals.job_id).revision != totals.revision:
        raise ConflictError(f"job {totals.job_id} has just been opened again; wait for it to end")
    return found
