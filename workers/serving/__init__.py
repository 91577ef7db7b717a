"""The wire formats that a team's own program speaks to the gateway. No I/O, and the bytes are untrusted."""

from workers.serving.exchange import Incoming, Served, UntranslatableError
from workers.serving.routes import parse, refusal

__all__ = ["Incoming", "Served", "UntranslatableError", "parse", "refusal"]
