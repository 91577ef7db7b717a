"""Users' regular expressions, bounded in size and time because they run beside the keys."""

import re

import regex

MAX_LENGTH = 5000
SECONDS = 2.0

_MOST_COPIES = 200_000
_PIECE = re.compile(r"\\.|\{\s*([0-9]+)[^{}()]*\}|.", re.DOTALL)


def check_pattern(pattern: str) -> str:
    """Raises ValueError if it cannot be used."""
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a regular expression has at most {MAX_LENGTH:,} characters")
    # The library writes out each required repeat when it compiles, and has no time limit for that.
    if _copies(pattern) > _MOST_COPIES or re.search(r"\(\?[a-zA-Z0-9]*x", pattern):
        raise ValueError("the regular expression repeats too much, or is in verbose mode")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


def _copies(pattern: str) -> int:
    """An upper bound. A count after a bracket is taken to repeat all before it, so nothing is parsed."""
    total, after_group = 0, False
    for piece in _PIECE.finditer(pattern):
        if piece[1]:
            count = max(int(piece[1][:12]), 1)
            total = total * count if after_group else total + count
        else:
            total += 1
        after_group = bool(piece[1]) or piece[0] == ")" or (after_group and piece[0] in "?+*")
    return total


def occurs(pattern: str, text: str, seconds: float = SECONDS) -> bool:
    """Raises TimeoutError."""
    return regex.search(pattern, text, timeout=max(seconds, 0), concurrent=True) is not None
