"""Stopping the clocks that tools read, at the time that their test set states."""

from __future__ import annotations

import datetime
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import sqlite3
    from typing import Any

_REAL = datetime.datetime
_POSITION_OF_THE_TIME = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_KEYWORDS = {"current_date": "%Y-%m-%d", "current_time": "%H:%M:%S", "current_timestamp": "%Y-%m-%d %H:%M:%S"}


class _StandIn(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _REAL) if cls is _Stopped else super().__instancecheck__(value)


class _Stopped(_REAL, metaclass=_StandIn):
    """The real class asks the system for the time, and not `time.time`."""

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Any:
        return cls.fromtimestamp(time.time(), tz)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.now(datetime.timezone.utc).replace(tzinfo=None)  # noqa: UP017 (3.9)


def stop(now: str) -> None:
    """`now` is in ISO 8601, and its offset becomes the local time's."""
    moment = _REAL.fromisoformat(now)
    seconds = moment.timestamp()
    offset = moment.strftime("%z")
    # POSIX counts hours to the west.
    os.environ["TZ"] = f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"
    time.tzset()
    gmtime, localtime, strftime = time.gmtime, time.localtime, time.strftime
    vars(time).update(
        time=lambda: seconds,
        time_ns=lambda: round(seconds * 1e6) * 1000,
        # logging keeps these two as attributes of a class, where a plain function would become a method.
        gmtime=_Unbound(lambda at=None: gmtime(seconds if at is None else at)),
        localtime=_Unbound(lambda at=None: localtime(seconds if at is None else at)),
        strftime=lambda form, at=None: strftime(form, at or localtime(seconds)),
    )
    _Stopped.__name__ = _Stopped.__qualname__ = _Stopped.__module__ = "datetime"
    vars(datetime)["datetime"] = _Stopped


class _Unbound:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def stop_in(connection: sqlite3.Connection, now: str) -> None:
    """SQLite's own functions still do the work, on another connection, with the time in place of 'now'."""
    import sqlite3

    plain = sqlite3.connect(":memory:", check_same_thread=False)
    moment = _REAL.fromisoformat(now).astimezone(datetime.timezone.utc)  # noqa: UP017 (3.9)

    def stopped(name: str, position: int) -> Any:
        def function(*arguments: Any) -> Any:
            given = list(arguments)
            if len(given) == position or str(given[position]).lower() == "now":
                given[position : position + 1] = [moment.isoformat()]
            return plain.execute(f"SELECT {name}({', '.join('?' * len(given))})", given).fetchone()[0]

        return function

    for name, position in _POSITION_OF_THE_TIME.items():
        connection.create_function(name, -1, stopped(name, position), deterministic=True)
    for name, form in _KEYWORDS.items():
        connection.create_function(name, 0, lambda form=form: moment.strftime(form))
