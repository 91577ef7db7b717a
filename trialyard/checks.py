"""The checks that a code step can import, here so that its author can test it outside a sandbox."""

from workers.inside.checks import RejectedError, allowed, blank, quotes, required, verdict

__all__ = ["RejectedError", "allowed", "blank", "quotes", "required", "verdict"]
