"""Keeps a key out of whatever a server sends back."""

import html
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from orchestrator.text import storable

_MASK = "[key]"
# A server that rejects a request may quote it, attachments and all.
_FILE = re.compile(r"""(base64,|data\\?["']: ?\\?["'])[A-Za-z0-9+/=\\]{16,}""")
_SIGNATURE = re.compile(r"(?<=Signature=)[0-9a-f]{64}")
_ANY_DIGEST = re.compile(r"[0-9a-f]{64}")
# Far more than are renewed while one call lasts.
_MOST_LEARNED = 64


class Redactor:
    def __init__(self, key: str | None, *headers: str, signs: bool = False) -> None:
        """`headers` are the values of secret headers. A server may echo one without its `Bearer`."""
        echoes = {part for value in headers for part in (value.strip(), *value.split()[-1:]) if part}
        parts = set(filter(_looks_secret, echoes))
        self._only_in_faults = set[str]().union(*map(_forms, echoes - parts))
        self._key_forms = self._forms = set[str]().union(*map(_forms, [key, *parts] if key else parts))
        self._learned: list[str] = []
        self._signs = signs
        self._is_secret = bool(parts) or _looks_secret(key or "")

    def learn(self, *secrets: str | None) -> None:
        """Mask these too. One thread may call this while others mask."""
        fresh = [secret for secret in secrets if secret]
        self._learned = [*(old for old in self._learned if old not in fresh), *fresh][-_MOST_LEARNED:]
        self._forms = self._key_forms.union(*map(_forms, self._learned))
        self._is_secret = True

    def fault(self, text: str) -> str:
        """One short line, fit for a log, a terminal and the database."""
        text = self._mask(text, self._only_in_faults)
        text = _ANY_DIGEST.sub(_MASK, text) if self._signs else text
        line = " ".join(_FILE.sub(r"\1[file]", text)[:2000].split())
        return storable("".join(char if char.isprintable() else "\ufffd" for char in line), 600)

    def document(self, value: Any) -> Any:
        if not self._is_secret:
            return value
        if isinstance(value, str):
            return self._mask(value)
        if isinstance(value, list):
            return [self.document(item) for item in value]
        if isinstance(value, dict):
            return {self._mask(name): self.document(item) for name, item in value.items()}
        return value

    def _mask(self, text: str, more: Iterable[str] = ()) -> str:
        # The longest go first, as one secret may be a part of another.
        for form in sorted((*self._forms, *more), key=len, reverse=True):
            text = text.replace(form, _MASK)
        return _SIGNATURE.sub(_MASK, text) if self._signs else text


def _looks_secret(text: str) -> bool:
    """Local servers take a word such as `ollama` for a key. Masking that would change a model's answers."""
    return len(text) >= 12 or (len(text) >= 8 and not text.isalpha())


def _forms(key: str) -> set[str]:
    return {key, quote(key, safe=""), html.escape(key), key.replace("/", r"\/")}
