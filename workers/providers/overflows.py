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
_LIMIT_FIELD = re.compile(r"max_\w*tokens|max(imum)? ?(number of )?(output|completion) ?tokens")
_TOO_HIGH = re.compile(
    r"less than|at most|maximum|range|too (large|high)|exceed|greater than|above|<=|\d > \d"
)
_LEAST_CEILING = 1024


def cause(codes: set[str], words: str, max_tokens: int) -> Literal["prompt", "output_limit"] | None:
    """Where the server counts the output limit in, the prompt is to blame only if it is too long alone."""
    if not (codes & CODES or _OVERFLOW.search(words)):
        return None
    window, total, prompt = _figures(words, max_tokens)
    if window is not None and max_tokens >= window:
        return "output_limit"
    if window is not None and prompt is not None and prompt >= window:
        return "prompt"
    counts_output = max_tokens and (total is not None or _OUTPUT_LIMIT.search(words))
    return "output_limit" if counts_output else "prompt"


def room(words: str, max_tokens: int) -> int:
    """The output limit to try after one that did not fit. vLLM may give only a least size of the prompt."""
    window, _, prompt = _figures(words, max_tokens)
    if (
        window is not None
        and prompt is not None
        and "at least" not in words
        and 0 < window - prompt < max_tokens
    ):
        return window - prompt
    return min(max_tokens, window or max_tokens) * 2 // 3


def lower_limit(words: str, max_tokens: int, status: int) -> tuple[int, bool] | None:
    """For a limit above the model's or the account's ceiling, the next to try and whether it is that."""
    halved = max_tokens // 2 if max_tokens // 2 >= _LEAST_CEILING else 0
    if words.startswith("request too large"):
        return halved, False
    if status == 429 or not (_LIMIT_FIELD.search(words) and _TOO_HIGH.search(words)):
        return None
    numbers = map(int, re.findall(r"(?<![\w.-])\d{4,7}(?![\w-])", _ungrouped(words)))
    stated = max((number for number in numbers if _LEAST_CEILING <= number < max_tokens), default=None)
    return (stated, True) if stated else (halved, False)


def _figures(words: str, max_tokens: int) -> tuple[int | None, int | None, int | None]:
    """The window, the prompt with the output limit, and the prompt alone."""
    window, total, prompt = (_number(pattern, _ungrouped(words)) for pattern in (_WINDOW, _TOTAL, _PROMPT))
    return window, total, total - max_tokens if prompt is None and total is not None else prompt


def _ungrouped(words: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", words)


def _number(pattern: re.Pattern[str], words: str) -> int | None:
    found = pattern.search(words)
    return int(found[1]) if found else None
