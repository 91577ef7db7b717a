"""Whose doing it is when a request does not fit a model's context window: the prompt's, or a setting's."""

import re
from typing import Literal

CODES = {"context_length_exceeded", "exceed_context_size_error"}

_OVERFLOW = re.compile(
    r"(prompt|input) is too long|maximum (context|prompt) length|longer than the maximum model length"
    r"|exceeds? (the )?(available )?context (window|size|limit|length)|input token count .* exceeds"
    r"|context length is only|tokens \+ `?max_new_tokens`? must be"
)
_OUTPUT_LIMIT = re.compile(r"max_\w*tokens|output tokens|(the|or) completion|in the output")
_WINDOW = re.compile(r"(?:context length (?:is only|is|of)|must be <=|\d \+ \d+ >) (\d{1,12})")
_TOTAL = re.compile(r"requested (?:about |a total of )?(\d{1,12}) tokens")
_PROMPT = re.compile(r"(?<!upper bound for )\b(\d{1,12}) (?:`?inputs?`? tokens|\+ \d)")


def cause(codes: set[str], words: str, max_tokens: int) -> Literal["prompt", "output_limit"] | None:
    """Where the server counts the output limit in, the prompt is to blame only if it is too long alone."""
    if not (codes & CODES or _OVERFLOW.search(words)):
        return None
    words = re.sub(r"(?<=\d),(?=\d{3}\b)", "", words)
    window, total, prompt = (_number(pattern, words) for pattern in (_WINDOW, _TOTAL, _PROMPT))
    if window is not None and max_tokens >= window:
        return "output_limit"
    if prompt is None and total is not None:
        prompt = total - max_tokens
    if window is not None and prompt is not None and prompt >= window:
        return "prompt"
    counts_output = max_tokens and (total is not None or _OUTPUT_LIMIT.search(words))
    return "output_limit" if counts_output else "prompt"


def _number(pattern: re.Pattern[str], words: str) -> int | None:
    found = pattern.search(words)
    return int(found[1]) if found else None
