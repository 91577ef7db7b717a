"""The totals that the counters read. They only grow, and a project shows a bounded number of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.dialects.postgresql import insert

from orchestrator.metrics.tables import totals

MAX_SHOWN = 50
"""In a project: this many for schedules, and as many for other jobs, which so cannot crowd them out."""
IDLE = timedelta(days=8)
"""After this long without growing, a total gives up its place if another needs it."""
OTHER = "(other)"

# Stored counts are by position, so a change here needs a migration.
LATENCY_BOUNDS = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class Labels(NamedTuple):
    project: str
    schedule: str
    """Empty for a job that no schedule made."""
    test_set: str
    model: str
    step: str

    def overflow(self) -> "Labels":
        return Labels(self.project, self.schedule and OTHER, OTHER, OTHER, OTHER)


class Amounts(BaseModel):
    cost_usd: Decimal | None = None
    """None until a call has had a price."""
    refunded_usd: Decimal = Decimal(0)
    unpriced_calls: int = 0
    tokens: Counter[str] = Field(default_factory=Counter)
    errors: Counter[str] = Field(default_factory=Counter)
    caps: Counter[str] = Field(default_factory=Counter)
    latencies: Counter[int] = Field(default_factory=Counter)
    """Answered calls, by the first of `LATENCY_BOUNDS` that they are within."""
    seconds: float = 0

    def charge(self, usd: Decimal) -> None:
        self.cost_usd = usd + (self.cost_usd or 0)

    def add(self, more: "Amounts") -> None:
        if more.cost_usd is not None:
            self.charge(more.cost_usd)
        self.refunded_usd += more.refunded_usd
        self.unpriced_calls += more.unpriced_calls
        self.tokens += more.tokens
        self.errors += more.errors
        self.caps += more.caps
        self.latencies += more.latencies
        self.seconds += more.seconds


_KEY = [totals.c[name] for name in Labels._fields]


def shown(db: sa.Connection, projects: list[str]) -> list[tuple[Labels, Amounts]]:
    query = sa.select(*_KEY, totals.c.amounts).where(totals.c.shown, totals.c.project.in_(projects))
    return [
        (Labels(*row[:-1]), Amounts.model_validate(row.amounts)) for row in db.execute(query.order_by(*_KEY))
    ]


def add(db: sa.Connection, growth: Mapping[Labels, Amounts]) -> None:
    """The caller holds the cursor's lock."""
    if not growth:
        return
    now = db.execute(sa.select(sa.func.now())).scalar_one()
    places = _find_places(db, list(growth), now)
    grown: defaultdict[Labels, Amounts] = defaultdict(Amounts)
    for row in db.execute(
        sa.select(*_KEY, totals.c.amounts).where(sa.tuple_(*_KEY).in_(set(places.values())))
    ):
        grown[Labels(*row[:-1])] = Amounts.model_validate(row.amounts)
    for labels, more in growth.items():
        grown[places[labels]].add(more)
    row_of = insert(totals).values(shown=True, grown_at=now)
    newer = {name: row_of.excluded[name] for name in ("amounts", "shown", "grown_at")}
    db.execute(
        row_of.on_conflict_do_update(index_elements=_KEY, set_=newer),
        [
            labels._asdict() | {"amounts": amounts.model_dump(mode="json")}
            for labels, amounts in grown.items()
        ],
    )


def _find_places(db: sa.Connection, wanted: list[Labels], now: datetime) -> dict[Labels, Labels]:
    """Where each is counted. A hidden total keeps its amounts, and goes on from them if it returns."""
    query = sa.select(*_KEY, totals.c.grown_at).where(
        totals.c.shown, totals.c.test_set != OTHER, totals.c.project.in_({each.project for each in wanted})
    )
    groups: defaultdict[Labels, dict[Labels, datetime]] = defaultdict(dict)
    for row in db.execute(query):
        labels = Labels(*row[:-1])
        groups[labels.overflow()][labels] = now if labels in wanted else row.grown_at
    places = {}
    for labels in wanted:
        group = groups[labels.overflow()]
        if labels not in group and len(group) >= MAX_SHOWN:
            idlest = min(group, key=group.__getitem__)
            if now - group[idlest] < IDLE:
                places[labels] = labels.overflow()
                continue
            del group[idlest]
            db.execute(sa.update(totals).filter_by(**idlest._asdict()).values(shown=False))
        group[labels], places[labels] = now, labels
    return places
