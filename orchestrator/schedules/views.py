"""Schedules and their nights, as the API shows them."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from orchestrator.schedules.spec import ReviewSample
from orchestrator.shapes import Usd, Value

Trigger = Literal["cron", "manual", "seed", "rerun"]
Verdict = Literal["warming_up", "steady", "borderline", "drift", "incomplete"]


class Night(Value):
    """One run of a schedule, at whatever hour."""

    job_id: str
    trigger: Trigger
    due_at: datetime | None
    created_at: datetime
    finished_at: datetime | None
    verdict: Verdict | None
    """None while the job runs."""
    revision: int | None
    """The revision of the job that was judged."""
    pass_rate: float | None
    pass_rate_low: float | None = None
    pass_rate_high: float | None = None
    """The ends of its 95% interval."""
    expected_rate: float | None
    """What the history expected of the cases that it knew."""


class Schedule(Value):
    name: str
    cron: str
    timezone: str
    job: dict[str, JsonValue]
    monthly_budget_usd: Usd | None
    spent_this_month_usd: Usd
    unpriced_this_month: int
    """The jobs that made a call of unknown price. What was spent leaves such calls out."""
    rerun_borderline: bool
    review: ReviewSample | None = None
    paused: bool
    next_due_at: datetime | None
    last_success_at: datetime | None
    last_night: Night | None
    warming_up: bool
    """There is too little history to judge drift by. Gate rules and incomplete jobs alert all the same."""
    history_nights: int
    runs_owed: int
    """Runs still to start back to back, to seed the history or to settle a borderline night."""
    firing: list[str]
    """The kinds of its alerts that are firing."""
    created_at: datetime
