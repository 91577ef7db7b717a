"""The metrics for those who run the service: its queue and its processes."""

from collections import defaultdict
from itertools import product
from typing import get_args

import sqlalchemy as sa
from prometheus_client.metrics_core import Metric

from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Waiting, WaitKind
from orchestrator.metrics.families import Gauge, Histogram
from orchestrator.metrics.sandboxes import START_BOUNDS, read_starts
from orchestrator.work import processes

MOST_COUNTED = 10_000
"""Of one job's waiting trials, so that submitting a million does not slow the scrape."""

_WAITING = "count(*) AS waiting, min(not_before) AS since FROM"
_READY = "worker_id IS NULL AND not_before <= now()"

# The check of an upload belongs to no project.
_QUEUE = sa.text(f"""
    SELECT project, providers, waiting, extract(epoch FROM now() - since) AS age,
           (SELECT count(*) FROM units WHERE job_id = jobs.id AND worker_id IS NOT NULL) AS running
    FROM jobs, LATERAL (
        SELECT {_WAITING} (
            SELECT not_before FROM units WHERE job_id = jobs.id AND closing IS NULL AND {_READY}
                AND outage_of IS NULL
            ORDER BY job_id, id LIMIT {MOST_COUNTED}
        ) first
    ) ready WHERE finished_at IS NULL AND project = ANY(:projects)
    UNION ALL
    SELECT '', '{{}}', waiting, extract(epoch FROM now() - since),
           (SELECT count(*) FROM units WHERE check_id IS NOT NULL AND worker_id IS NOT NULL)
    FROM (SELECT {_WAITING} units WHERE check_id IS NOT NULL AND {_READY}) ready
""")


def queue(db: sa.Connection, projects: list[str]) -> list[Metric]:
    depth = Gauge("trialyard_queue_depth", "Units of work that are ready and wait for a worker.")
    running = Gauge("trialyard_queue_running", "Units of work that a worker holds.")
    demand = Gauge("trialyard_queue_demand", "Waiting and running units together: the slots that are wanted.")
    unserved = Gauge("trialyard_queue_unserved", "Waiting units whose providers no live worker has.")
    age = Gauge("trialyard_queue_age_seconds", "How long the oldest waiting unit has been ready.")
    by_worker, alive = processes.offers_by_worker(db)
    served = [{offer.name for offer in offers} for offers in by_worker] if alive else []
    rows = db.execute(_QUEUE, {"projects": projects}).all()
    for project in ("", *projects):
        labels, mine = {"project": project}, [row for row in rows if row.project == project]
        depth.add(labels, sum(row.waiting for row in mine))
        running.add(labels, sum(row.running for row in mine))
        demand.add(labels, sum(row.waiting + row.running for row in mine))
        stranded = (row for row in mine if not any(names.issuperset(row.providers) for names in served))
        unserved.add(labels, sum(row.waiting for row in stranded))
        age.add(labels, max((float(row.age) for row in mine if row.waiting), default=0))
    return [depth, running, demand, unserved, age]


def waiting(db: sa.Connection, projects: list[str]) -> list[Metric]:
    count = Gauge("trialyard_jobs_waiting", "Jobs that wait for a provider, a target or their budget.")
    longest = Gauge("trialyard_job_waiting_seconds", "How long the first of those jobs has been waiting.")
    active = sa.select(jobs.c.id, jobs.c.project, jobs.c.outage, sa.func.now().label("now"))
    published, waited = processes.waits(db), defaultdict(list)
    for row in db.execute(active.where(jobs.c.finished_at.is_(None), jobs.c.project.in_(projects))):
        if wait := Waiting.model_validate(row.outage) if row.outage else published.get(row.id):
            waited[row.project, wait.kind].append(max((row.now - wait.since).total_seconds(), 0))
    for project, kind in product(projects, get_args(WaitKind)):
        count.add({"project": project}, len(waited[project, kind]), kind=kind)
        longest.add({"project": project}, max(waited[project, kind], default=0), kind=kind)
    return [count, longest]


def fleet(db: sa.Connection) -> list[Metric]:
    workers = Gauge("trialyard_workers", "Live workers.")
    slots = Gauge("trialyard_worker_slots", "The units that the live workers can run at once.")
    schedulers = Gauge("trialyard_schedulers", "Live schedulers.")
    starts = Histogram(
        "trialyard_sandbox_start_seconds", "From opening a sandbox to its first bytes.", START_BOUNDS
    )
    alive = processes.count_alive(db)
    workers.add({}, alive["worker"])
    slots.add({}, processes.count_slots(db))
    schedulers.add({}, alive["scheduler"])
    starts.add({}, *read_starts(db))
    return [workers, slots, schedulers, starts]
