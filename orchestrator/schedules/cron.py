"""When a schedule is next due."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from orchestrator.errors import choices

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_zones = cache(available_timezones)


def next_due(cron: str, timezone: str, after: datetime) -> datetime:
    """A time of day that a clock change skips comes just after it, and one that it repeats comes once."""
    for local in CronSim(_SHORTHANDS.get(cron, cron), after.astimezone(ZoneInfo(timezone))):
        # During a repeated hour cronsim can answer with its first pass, which is over.
        if (due := local.astimezone(UTC)) > after:
            return due
    raise ValueError("matches no date")


def check_cron(cron: str) -> str:
    cron = " ".join(cron.split())
    if not cron.isascii() or len(_SHORTHANDS.get(cron, cron).split()) != 5:
        raise ValueError("needs five fields (minute, hour, day, month, weekday), as in '0 2 * * *'")
    try:
        next_due(cron, "UTC", datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"is not a cron expression: {str(error).lower()}") from None
    return cron


def check_timezone(name: str) -> str:
    if name not in _zones() or name == "localtime":
        raise ValueError(f"is not an IANA time zone; {choices(name, _zones() - {'localtime'})}")
    return name
