"""Keeps a key out of whatever a server sends back."""

import html
import re
from typing import Any
from urllib.parse import quote

from orchestrator.text import storable

_MASK = "[key]"
# A server that rejects a request may quote it, attachments and all.
_FILE = re.compile(r"""(base64,|data\\?["']: ?\\?["'])[A-Za-z0-9+/=\\]{16,}""")


class Redactor:
    def __init__(self, key: str | None) -> None:
        self._forms = {key, quote(key, safe=""), html.escape(key), key.replace("/", r"\/")} if key else set()
        # Local servers take a word such as `ollama` for a key. Masking that would change a model's answers.
        self._is_secret = key is not None and (len(key) >= 12 or (len(key) >= 8 and not key.isalpha()))

    def fault(self, text: str) -> str:
        """One short line, fit for a log, a terminal and the database."""
        line = " ".join(_FILE.sub(r"\1[file]", self._mask(text))[:2000].split())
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

    def _mask(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, _MASK)
        return text
