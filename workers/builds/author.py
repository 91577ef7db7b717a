"""Asking the model for one part of a build, and sending back what is wrong with its reply.

UnbuildableError    the replies leave nothing to go on with
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from orchestrator.builds import prompts
from orchestrator.builds.quotes import Documents
from orchestrator.builds.replies import Reasoned, RejectedError
from orchestrator.builds.views import Basis, Repair
from orchestrator.calls.messages import Message, Reply, Request
from workers.gateway.gateway import Gateway

T = TypeVar("T")
R = TypeVar("R", bound=Reasoned)

_UNFINISHED = {
    "length": "the reply was cut off at the limit on output tokens; make it shorter",
    "refusal": "the model refused to answer",
    "context": "the request does not fit the model's context window",
}


class UnbuildableError(Exception):
    pass


@dataclass(frozen=True)
class Question:
    step: str
    subject: str
    system: str
    text: str
    again: Callable[[str], str] = prompts.for_repair
    """What is said about a problem."""


@dataclass(frozen=True)
class Author:
    gateway: Gateway
    documents: Documents
    repairs: int
    note: Callable[[Repair], Repair]
    """Stores a repair, unless an earlier attempt has. Then its words are used, which the journal knows."""

    def ask(self, question: Question, accept: Callable[[str, int], T]) -> T:
        """What `accept` makes of a reply's text and round. Raises the last RejectedError."""
        messages = [Message(role="system", content=question.system)]
        text, round_ = question.text, 0
        while True:
            messages.append(Message(role="user", content=prompts.headed(question.subject, round_, text)))
            reply = self.gateway.call(question.step, Request(messages=tuple(messages))).reply
            try:
                return accept(_text_of(reply), round_)
            except RejectedError as error:
                if round_ == self.repairs or reply.stop == "context":
                    raise
                repair = self.note(Repair(subject=question.subject, round=round_, problem=str(error)))
            said = reply.message.content.strip()
            # Providers refuse an empty message.
            messages.append(reply.message if said else Message(role="assistant", content="(no answer)"))
            text, round_ = question.again(repair.problem), round_ + 1

    def ask_with_basis(
        self, question: Question, vetted: Callable[[str], R], description: str = ""
    ) -> tuple[R, Basis, int]:
        """The last reply that runs, and how many it took. A made-up quote does not cost code that works."""
        working: list[tuple[R, Basis, int]] = []

        def accept(text: str, round_: int) -> None:
            reply = vetted(text)
            basis, made_up = self.documents.weigh(reply, description)
            working.append((reply, basis, round_ + 1))
            if made_up:
                quotes = "; ".join(map(repr, made_up))
                raise RejectedError(f"not in the documents, word for word: {quotes}. Quote, or assume.")

        try:
            self.ask(question, accept)
        except RejectedError:
            if not working:
                raise
        return working[-1]


def _text_of(reply: Reply) -> str:
    if problem := _UNFINISHED.get(reply.stop):
        raise RejectedError(problem)
    return reply.message.content
