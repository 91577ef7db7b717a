"""Finding a model's quotes in the documents, word for word."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from orchestrator.builds.replies import Claim, Reasoned
from orchestrator.builds.spec import Policy
from orchestrator.builds.views import Assumption, Basis, Ground

TOOL_LIST = "the tool list"

_MARKUP = re.compile(r"[*`]")
# Thai and most scripts after it in Unicode have no spaces between words.
_LETTER = r"(?:[^\W_\u0e00-\u1dff\u2000-\U0010ffff])"
_JOINT = r"['\u2019-]"
_INSIDE_A_WORD = re.compile(
    rf"(?<={_LETTER}){_JOINT}?{_LETTER}|(?<={_LETTER}{_JOINT}){_LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d"
)
"""No quote starts or ends there, or "can" would be found in "can't", and "$1" in "$1,000"."""


class Documents:
    def __init__(self, policies: Sequence[Policy]) -> None:
        self._texts = [(policy.name, _Text(policy.text)) for policy in policies]

    def place_of(self, quote: str) -> tuple[str, int] | None:
        """The policy and the line."""
        return next(((name, line) for name, text in self._texts if (line := text.line_of(quote))), None)

    def weigh(self, reply: Reasoned, description: str = "") -> tuple[Basis, list[str]]:
        """The reply's basis, and the quotes that are nowhere. A rule with such a quote is an assumption."""
        grounds, assumptions, made_up = [], list(reply.assumptions), []
        for claim in reply.grounds:
            if ground := self._ground(claim, description):
                grounds.append(ground)
            else:
                made_up.append(claim.quote)
                question = "The model's quote for this is not in the policy. Should the policy say it?"
                assumptions.append(Assumption(assumed=claim.rule, question=question))
        return Basis(grounds=tuple(grounds), assumptions=tuple(assumptions)), made_up

    def _ground(self, claim: Claim, description: str) -> Ground | None:
        if place := self.place_of(claim.quote):
            return Ground(rule=claim.rule, quote=claim.quote, source=place[0], line=place[1])
        if _Text(description).line_of(claim.quote):
            return Ground(rule=claim.rule, quote=claim.quote, source=TOOL_LIST)
        return None


class _Text:
    def __init__(self, text: str) -> None:
        lines = [words and f"{words} " for words in map(_words, text.split("\n"))]
        self._words = "".join(lines)
        self._ends = list(accumulate(map(len, lines)))

    def line_of(self, quote: str) -> int | None:
        words = _words(quote)
        if not any(map(str.isalnum, words)):
            return None
        start = self._words.find(words)
        while start >= 0 and any(_INSIDE_A_WORD.match(self._words, at) for at in (start, start + len(words))):
            start = self._words.find(words, start + 1)
        return bisect_right(self._ends, start) + 1 if start >= 0 else None


def _words(text: str) -> str:
    """Line breaks and Markdown's emphasis are not words."""
    return " ".join(_MARKUP.sub("", text).split())
