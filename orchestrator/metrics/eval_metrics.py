"""The metrics of what was evaluated: gauges from the latest complete jobs, and counters from all calls."""

from typing import get_args

import sqlalchemy as sa
from prometheus_client.metrics_core import Metric

from orchestrator.grading.fields.marks import Verdict
from orchestrator.metrics import totals
from orchestrator.metrics.calls import ERROR_KINDS, TOKEN_KINDS
from orchestrator.metrics.families import Gauge, Histogram, Total
from orchestrator.metrics.figures import Figures
from orchestrator.metrics.tables import latest_results
from orchestrator.schedules.tables import schedules

_RESULT_LABELS = ("project", "schedule", "test_set", "pipeline", "model")
_CAPS = ("steps", "seconds", "usd")


def results(db: sa.Connection, projects: list[str]) -> list[Metric]:
    value = Gauge("trialyard_pass_hat_k", "The chance that k trials of a case all pass.")
    low = Gauge("trialyard_pass_hat_k_low", "The lower end of pass^k's 95% interval.")
    high = Gauge("trialyard_pass_hat_k_high", "The upper end of pass^k's 95% interval.")
    trials = Gauge("trialyard_trials", "The trials of the latest complete job, by status.")
    failures = Gauge("trialyard_failures", "Its failed trials, by category.")
    steps = Gauge("trialyard_step_accuracy", "The share of its trials in which a step was right.")
    fields = Gauge("trialyard_field_verdicts", "Its fields, by verdict.")
    finished = Gauge("trialyard_result_timestamp_seconds", "When it finished.")
    kept = latest_results.c
    undeleted = sa.exists().where(schedules.c.project == kept.project, schedules.c.name == kept.schedule)
    query = sa.select(latest_results).where(kept.project.in_(projects), (kept.schedule == "") | undeleted)
    for row in db.execute(query.order_by(kept.job_number)):
        labels = {name: getattr(row, name) for name in _RESULT_LABELS}
        figures = Figures.model_validate(row.figures)
        for k, rate in figures.pass_hat_k.items():
            for gauge, number in ((value, rate.value), (low, rate.low), (high, rate.high)):
                gauge.add(labels, number, k=str(k))
        for status in ("passed", "failed", "error"):
            trials.add(labels, getattr(figures.trials, status), status=status)
        for category, count in figures.failures.items():
            failures.add(labels, count, category=category)
        for name, step in figures.steps.items():
            steps.add(labels, step.accuracy, step=name, step_model=step.model)
        for name, verdicts in figures.fields.items():
            for verdict in get_args(Verdict):
                fields.add(labels, verdicts.get(verdict, 0), step=name, verdict=verdict)
        finished.add(labels, figures.finished_at.timestamp())
    return [value, low, high, trials, failures, steps, fields, finished]


def spending(db: sa.Connection, projects: list[str]) -> list[Metric]:
    cost = Total("trialyard_cost_usd_total", "What calls were charged. Absent where the price is unknown.")
    refunded = Total("trialyard_refunded_usd_total", "What late answers took off the estimates charged.")
    unpriced = Total("trialyard_unpriced_calls_total", "Calls whose cost is unknown.")
    tokens = Total("trialyard_tokens_total", "Tokens, as the provider reported them.")
    errors = Total("trialyard_provider_errors_total", "Requests that a provider failed, retries included.")
    caps = Total("trialyard_caps_hit_total", "Trials that hit a cap, counted when their job ends.")
    latency = Histogram(
        "trialyard_call_duration_seconds", "How long answered calls took.", totals.LATENCY_BOUNDS
    )
    for key, amounts in totals.shown(db, projects):
        labels = key._asdict()
        if amounts.cost_usd is not None:
            cost.add(labels, float(amounts.cost_usd))
            refunded.add(labels, float(amounts.refunded_usd))
        if amounts.unpriced_calls:
            unpriced.add(labels, amounts.unpriced_calls)
        # Zeros too: `increase` misses the first rise of a series that was not there before it.
        for cap in _CAPS:
            caps.add(labels, amounts.caps[cap], cap=cap)
        if key.model:
            for kind in TOKEN_KINDS:
                tokens.add(labels, amounts.tokens[kind], kind=kind)
            for kind in ERROR_KINDS:
                errors.add(labels, amounts.errors[kind], kind=kind)
            latency.add(labels, amounts.latencies, amounts.seconds)
    return [cost, refunded, unpriced, tokens, errors, caps, latency]
