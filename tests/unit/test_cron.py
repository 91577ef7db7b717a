from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from orchestrator.schedules.cron import next_due
from orchestrator.schedules.spec import ScheduleSpec


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def firings(cron, timezone, start, hours):
    """As a scheduler that looks every ten minutes would fire."""
    due, fired = next_due(cron, timezone, utc(start)), []
    for tick in range(hours * 6):
        now = utc(start) + timedelta(minutes=10 * tick, seconds=1)
        if due <= now:
            fired.append(f"{due:%d %H:%M}")
            due = next_due(cron, timezone, now)
    return fired


@pytest.mark.parametrize(
    ("cron", "timezone", "start", "hours", "expected"),
    [
        ("30 2 * * *", "America/New_York", "2026-03-07", 72, ["07 07:30", "08 07:00", "09 06:30"]),
        ("30 1 * * *", "America/New_York", "2026-10-31", 72, ["31 05:30", "01 05:30", "02 06:30"]),
        ("0,30 2 * * *", "America/New_York", "2026-03-08", 24, ["08 07:00"]),
        ("0 * * * *", "Europe/London", "2026-10-24T23:30", 3, ["25 00:00", "25 01:00", "25 02:00"]),
        ("@daily", "Asia/Kolkata", "2026-01-01", 24, ["01 18:30"]),
    ],
)
def test_a_clock_change_neither_skips_nor_doubles_a_firing(cron, timezone, start, hours, expected):
    assert firings(cron, timezone, start, hours) == expected


def test_the_next_time_is_not_in_the_past_during_the_repeated_hour():
    assert next_due("30 1 * * *", "America/New_York", utc("2026-11-01T06:10")) == utc("2026-11-02T06:30")


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("cron", "* * * * * *", "five fields"),
        ("cron", "", "five fields"),
        ("cron", "\u00b2 2 * * *", "five fields"),
        ("cron", "61 2 * * *", "bad minute"),
        ("cron", "*/0 2 * * *", "bad minute"),
        ("cron", "0 0 30 2 *", "bad day-of-month"),
        ("timezone", "Europe/Londn", "did you mean 'Europe/London'"),
        ("timezone", "../UTC", "IANA"),
    ],
)
def test_a_bad_cron_or_time_zone_is_refused_with_its_cause(field, value, words):
    job = {"test_set": "t", "models": {"default": "a/b"}}
    with pytest.raises(ValidationError, match=words):
        ScheduleSpec.model_validate({"name": "n", "cron": "0 2 * * *", "job": job, field: value})
