"""The wire formats that a team's own program speaks to the gateway. No I/O, and the bytes are untrusted."""

from workers.serving.exchange import Incoming, MalformedError, Served, UnservedPathError, UntranslatableError
from workers.serving.routes import parse, refusal

__all__ = [
    "Incoming",
    "MalformedError",
    "Served",
    "UnservedPathError",
    "UntranslatableError",
    "parse",
    "refusal",
]
