"""The graders that need a model or a sandbox."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import JsonValue

from orchestrator.calls.messages import Attachment, Message, Reply, Request
from orchestrator.grading import judging, listed
from orchestrator.grading.fields.filled import form_in
from orchestrator.grading.findings import Check, GraderError
from orchestrator.grading.source import source_document
from orchestrator.pipelines.steps import EMBEDDINGS, JUDGE
from orchestrator.testsets.attachments import Attached
from orchestrator.testsets.cases import Case
from orchestrator.testsets.graders import Function, Judge, Similarity
from orchestrator.text import load_json
from orchestrator.trials.record import Record
from workers.gateway.endings import FaultError
from workers.gateway.gateway import Gateway
from workers.sandbox.grading import OpenSandbox, run_grader


@dataclass(frozen=True)
class Consultant:
    gateway: Gateway
    open_sandbox: OpenSandbox
    case: Case
    record: Record
    attached: Attached
    attachments: Callable[[], tuple[Attachment, ...]]
    has_environment: bool

    def __call__(self, grader: Function | Judge | Similarity, value: JsonValue) -> Check:
        match grader:
            case Judge():
                shown = judging.evidence(self.record, value, has_environment=self.has_environment)
                source = source_document(self.case, self.attached, self.record)
                request = judging.question(grader.condition, source, self.attachments(), shown)
                judged: JsonValue = shown | {"source": source}
                return self._ask(JUDGE, request, lambda reply: judging.verdict_of(reply, judged))
            case Similarity():
                texts = (grader.reference, listed.as_text(value))
                request = Request(messages=tuple(Message(role="user", content=t) for t in texts), embed=True)
                return self._ask(EMBEDDINGS, request, lambda r: listed.similarity(grader, _cosine(r), value))
            case Function():
                return run_grader(self.open_sandbox, grader, self._offered(value))

    def _ask(self, step: str, request: Request, read: Callable[[Reply], Check]) -> Check:
        def inspect(reply: Reply) -> None:
            try:
                read(reply)
            except GraderError as error:
                raise FaultError("grader", str(error), retry=True) from None

        return read(self.gateway.call(step, request, inspect).reply)

    def _offered(self, value: JsonValue) -> dict[str, JsonValue]:
        """What a team's function may ask for, by the names of its parameters."""
        return {
            "output": value,
            "form": form_in(value),
            "input": self.case.input,
            "expected": self.case.expected.model_dump(mode="json", exclude_defaults=True),
            "metadata": self.case.metadata,
            "steps": {run.name: run.output for run in self.record.runs},
            "turns": [turn.model_dump(mode="json") for turn in self.record.turns],
        }


def _cosine(reply: Reply) -> float:
    try:
        (score,) = load_json(reply.message.content)
        return float(score)
    except (ValueError, TypeError):
        raise GraderError(f"the embedding model gave no similarity ({reply.stop})") from None
