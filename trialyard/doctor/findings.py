"""One line of what `trialyard doctor` prints."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "note", "FAULT", "DOWN", "SKIP"]
"""`DOWN` is for a provider that gave no answer, and `SKIP` for a check that the budget did not cover."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.verdict:<6}{self.subject:<11}" + self.text.replace("\n", "\n" + " " * 17)
