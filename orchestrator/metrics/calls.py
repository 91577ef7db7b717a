"""Adding each call to the totals once, by following the journal. A worker writes nothing for this.

A cursor moves over the calls' ids. An id behind it whose call is not final is watched: its statement has not
committed, or the call is open, or it was charged an estimate that a late answer may correct.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.jobs.doctor import DOCTOR
from orchestrator.metrics import totals
from orchestrator.metrics.origins import origins
from orchestrator.metrics.tables import call_cursor
from orchestrator.metrics.totals import LATENCY_BOUNDS, Amounts, Labels

TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
# By how the providers word a fault. A call that we cut off ourselves matches none.
ERROR_KINDS = {
    "rate_limit": re.compile(r"HTTP 429"),
    "request": re.compile(r"HTTP (3\d\d|4(?!08)\d\d)"),
    "timeout": re.compile(r"HTTP 408|the [\w ]+: timed out"),
    "server": re.compile(r"HTTP "),
    "connection": re.compile(r"the reply was lost|the request could not be sent"),
}

_ANY = sa.text("""
    SELECT (SELECT max(id) FROM calls) > last_id OR (SELECT min(due_at) FROM watched_calls) <= now()
    FROM call_cursor
""")

_LOOK = sa.text("""
    WITH due AS (
        (SELECT call_id, counted FROM watched_calls WHERE due_at <= now() ORDER BY due_at LIMIT :most)
        UNION ALL
        SELECT generate_series(CAST(:after AS bigint) + 1, :upto), false
    )
    SELECT due.call_id, counted, call.* FROM due LEFT JOIN LATERAL (
        SELECT (SELECT job_id FROM trials WHERE id = trial_id), model, step, state, fault, estimated,
               cost_usd, reserved_usd, latency_ms,
               input_tokens, output_tokens, cache_read_tokens, cache_write_tokens
        FROM calls WHERE id = due.call_id LIMIT 1
    ) call ON true
""")

# Few of those that are not open ever change, so each look at one comes a quarter later than the last.
_WATCH = sa.text("""
    INSERT INTO watched_calls AS watched (call_id, counted)
    SELECT * FROM unnest(CAST(:ids AS bigint[]), CAST(:counted AS boolean[]))
    ON CONFLICT (call_id) DO UPDATE SET counted = excluded.counted, due_at = now() + CASE
        WHEN watched.call_id = ANY(CAST(:open AS bigint[])) THEN '0' ELSE (now() - watched.since) / 4 END
""")

_FORGET = sa.text("""
    DELETE FROM watched_calls WHERE call_id = ANY(CAST(:final AS bigint[]))
       OR call_id = ANY(CAST(:waiting AS bigint[])) AND since < now() - interval '30 days'
""")


def any_to_look_at(db: sa.Connection) -> bool:
    return bool(db.scalar(_ANY))


def count_calls(db: sa.Connection, after: int, most: int) -> bool:
    """Count up to `most` new calls, holding the cursor's lock. True if more are left."""
    newest = db.scalar(sa.text("SELECT max(id) FROM calls")) or 0
    upto = max(after, min(newest, after + most))
    rows = db.execute(_LOOK, {"after": after, "upto": upto, "most": most}).all()
    if not rows:
        return False
    origin_of = origins(db, {row.job_id for row in rows if row.job_id})
    growth: defaultdict[Labels, Amounts] = defaultdict(Amounts)
    for row in rows:
        is_new = _is_settled(row) and not (row.counted and row.estimated)
        # The doctor provokes errors on purpose, and they must raise no alert.
        if is_new and origin_of[row.job_id].test_set != DOCTOR:
            amounts = growth[origin_of[row.job_id].labels(row.model, row.step)]
            (_add_correction if row.counted else _add_call)(amounts, row)
    totals.add(db, growth)
    _watch(db, rows, after)
    if upto > after:
        db.execute(sa.update(call_cursor).values(last_id=upto))
    return upto < newest


def _is_settled(row: Any) -> bool:
    return row.state not in (None, "open")


def _is_final(row: Any) -> bool:
    return _is_settled(row) and not (row.state == "lost" and row.estimated)


def _watch(db: sa.Connection, rows: Sequence[Any], after: int) -> None:
    if watched := [row for row in rows if not _is_final(row)]:
        values = {
            "ids": [row.call_id for row in watched],
            "counted": [_is_settled(row) for row in watched],
            "open": [row.call_id for row in watched if row.state == "open"],
        }
        db.execute(_WATCH, values)
    if old := [row for row in rows if row.call_id <= after and row.state != "open"]:
        final = [row.call_id for row in old if _is_final(row)]
        db.execute(_FORGET, {"final": final, "waiting": [row.call_id for row in old]})


def _add_call(amounts: Amounts, call: Any) -> None:
    if call.reserved_usd is not None:
        amounts.charge(call.cost_usd or Decimal(0))
    elif call.cost_usd is None:
        amounts.unpriced_calls += 1
    _add_tokens(amounts, call)
    if call.state in ("answered", "unusable"):
        seconds = call.latency_ms / 1000
        amounts.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += 1
        amounts.seconds += seconds
    elif kind := next((kind for kind, words in ERROR_KINDS.items() if words.match(call.fault or "")), None):
        amounts.errors[kind] += 1


def _add_correction(amounts: Amounts, call: Any) -> None:
    """Its reservation has been counted as its cost, and a counter cannot give that back."""
    _add_tokens(amounts, call)
    if call.reserved_usd is not None and call.cost_usd is not None:
        amounts.charge(max(call.cost_usd - call.reserved_usd, Decimal(0)))
        amounts.refunded_usd += max(call.reserved_usd - call.cost_usd, 0)


def _add_tokens(amounts: Amounts, call: Any) -> None:
    for kind in TOKEN_KINDS:
        amounts.tokens[kind] += getattr(call, f"{kind}_tokens")
