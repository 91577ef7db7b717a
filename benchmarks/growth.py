"""How time and storage follow ten times the data, and what a trial costs in Postgres and Redis.

Usage: python -m benchmarks.growth
"""

import json
from dataclasses import dataclass, replace
from functools import partial

from redis import Redis

from benchmarks.measuring import cpu_seconds_of, timed
from benchmarks.stack import running
from tests.service import COUNTER_TOOLS, Service, adding, jsonl

_STORED = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
_LOGGED = "SELECT (pg_current_wal_lsn() - '0/0')::bigint"


@dataclass(frozen=True)
class Size:
    cases: int = 20
    trials: int = 2
    calls: int = 10
    records: int = 2000
    """In the starting state."""


def _counters(service: Service) -> list[float]:
    with Redis.from_url(service.redis_url) as redis:
        commands = redis.info("stats")["total_commands_processed"]
    stored, logged = service.sql(_STORED)[0][0], service.sql(_LOGGED)[0][0]
    return [stored, logged, cpu_seconds_of("postgres"), cpu_seconds_of("redis"), commands]


def _measure(size: Size) -> tuple[float, float]:
    """Seconds and stored bytes, of the push and the job."""
    state = {"count": 0, "records": {f"r{n}": {"name": f"Record {n}", "n": n} for n in range(size.records)}}
    expected = {"changes": {"/count": 1}}
    files = {
        "cases.jsonl": jsonl(
            {"id": f"c{n}", "input": "Add.", "expected": expected} for n in range(size.cases)
        ),
        "environment/state.json": json.dumps(state),
        "environment/tools.py": COUNTER_TOOLS.replace("return state", "return state['records']['r1']"),
    }
    with running(partial(adding, looks=size.calls - 2)) as service:
        service.run(service.counter(), caps={"steps": size.calls})
        before = _counters(service)
        with timed() as timing:
            test_set = service.push("growing", files)
            report = service.run(test_set, trials=size.trials, caps={"steps": size.calls}, budget_usd=1000)
        used = [after - earlier for after, earlier in zip(_counters(service), before, strict=True)]
    trials = size.cases * size.trials
    assert report["trials"]["passed"] == trials
    stored, logged, postgres, redis, commands = (amount / trials for amount in used)
    print(
        f"{size}: {timing.seconds:.1f} s.\n"
        f"  A trial: {stored / 1000:.1f} kB stored, {logged / 1000:.1f} kB of WAL, "
        f"{postgres * 1000:.1f} ms of Postgres, {redis * 1000:.2f} ms and {commands:.0f} commands of Redis"
    )
    return timing.seconds, used[0]


def main() -> None:
    base = Size()
    seconds, stored = _measure(base)
    for name, value in vars(base).items():
        longer, larger = _measure(replace(base, **{name: 10 * value}))
        print(f"  Ten times the {name}: {longer / seconds:.1f} x the time, {larger / stored:.1f} x the bytes")


if __name__ == "__main__":
    main()
