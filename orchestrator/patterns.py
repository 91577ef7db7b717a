"""Users' regular expressions, bounded in size and time because they run beside the keys."""

import math
import re

import regex

MAX_LENGTH = 5000
SECONDS = 2.0

_MOST_COPIES = 100_000
_COUNT = re.compile(r"\{\s*([0-9]+)")


def check_pattern(pattern: str) -> str:
    """Raises ValueError if it cannot be used."""
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a regular expression has at most {MAX_LENGTH:,} characters")
    # The library writes out each required repeat when it compiles, and has no time limit for that.
    counts = [max(int(count[:12]), 1) for count in _COUNT.findall(pattern)]
    outer = [max(int(count[:12]), 1) for count in re.findall(r"[)}][\s?+]*\{\s*([0-9]+)", pattern)]
    if sum(counts) * math.prod(outer) > _MOST_COPIES * max(outer, default=1) or "(?x" in pattern:
        raise ValueError("the regular expression repeats too much, or is in verbose mode")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


def occurs(pattern: str, text: str, seconds: float = SECONDS) -> bool:
    """Raises TimeoutError."""
    return regex.search(pattern, text, timeout=max(seconds, 0), concurrent=True) is not None
