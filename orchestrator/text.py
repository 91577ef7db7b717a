"""JSON and text from outside, made safe to hash, store and send on."""

import hashlib
import json
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def mend(text: str) -> str:
    """Replace lone surrogates, which no encoder accepts."""
    return _SURROGATE.sub("\ufffd", text)


def load_json(raw: bytes | str) -> Any:
    """Parse what a provider or a sandbox sent. Raises ValueError if it is not JSON."""
    text = raw.decode(errors="replace") if isinstance(raw, bytes) else mend(raw)
    try:
        value = json.loads(text, parse_constant=_refuse_constant, parse_float=_finite)
        if _SURROGATE_ESCAPE.search(text):
            value = json.loads(mend(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value


def dump_json(value: object) -> str:
    """Compact JSON that keeps the order of keys."""
    return mend(json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")))


def digest(value: object, *, ordered: bool = False) -> str:
    """SHA-256 of a JSON value. Key order counts only if `ordered`, as it does for what a model reads."""
    text = json.dumps(value, sort_keys=not ordered, allow_nan=False, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def storable(text: str, limit: int = 2000) -> str:
    """A message fit for a Postgres text column, which holds no NUL."""
    text = mend(text).replace("\0", "\ufffd")
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _refuse_constant(name: str) -> float:
    raise ValueError(f"{name} is not JSON")


def _finite(digits: str) -> float:
    number = float(digits)
    if abs(number) == float("inf"):
        raise ValueError(f"{digits[:40]} is too large a number")
    return number
