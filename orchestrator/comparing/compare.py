"""Comparing a job with a baseline."""

from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.comparing.evidence import link_trials
from orchestrator.comparing.figures import figures
from orchestrator.comparing.setups import setup_changes
from orchestrator.comparing.views import Comparison
from orchestrator.results.store import read_results


def compare(
    engine: sa.Engine,
    caller: Caller,
    job_id: str,
    baseline_id: str,
    *,
    shared_cases: bool = False,
    revision: int | None = None,
    baseline_revision: int | None = None,
) -> Comparison:
    # Side by side, since results that were never read before are mostly Postgres's work.
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_results, engine, caller, baseline_id, baseline_revision)
        candidate, baseline = read_results(engine, caller, job_id, revision), reading.result()
    with engine.connect() as db:
        setup = setup_changes(db, caller, baseline.totals, candidate.totals)
    found = figures(baseline, candidate, setup, shared_cases=shared_cases, sees_held_out=caller.sees_held_out)
    with engine.connect() as db:
        cases = {"details": link_trials(db, found.cases.details, baseline, candidate)}
        fields = {
            "gained": link_trials(db, found.fields.gained, baseline, candidate),
            "lost": link_trials(db, found.fields.lost, baseline, candidate),
            "new_inventions": link_trials(
                db, found.fields.new_inventions, baseline, candidate, invented=True
            ),
        }
    return found.model_copy(
        update={
            "cases": found.cases.model_copy(update=cases),
            "fields": found.fields.model_copy(update=fields),
        }
    )
