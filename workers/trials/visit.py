"""An `http` step: resetting a deployed service, talking to it, and reading what it changed."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from orchestrator.calls.messages import Attachment, Message
from orchestrator.grading.differences import Leeway, mismatches
from orchestrator.grading.states import State
from orchestrator.pipelines.steps import Step
from orchestrator.shapes import plain_usd
from orchestrator.testsets.cases import Case, Manifest
from orchestrator.testsets.environment import Change
from orchestrator.testsets.pointers import pointer_to
from orchestrator.trials.record import Failure, Speech, Turn
from workers.gateway.endings import FailedError, FaultError
from workers.inside.steps import STOP, without_stop
from workers.targets.replies import Said
from workers.targets.session import CATEGORY, Session
from workers.trials import results
from workers.trials.last_turn import Hear, was_goodbye
from workers.trials.leavings import changes_between
from workers.trials.meter import Meter, Running
from workers.trials.outside import Reach

_WITH_EARLIER_TURNS = ("messages", "history", "input")


@dataclass(frozen=True)
class Visitor:
    """Runs the `http` steps of one attempt."""

    reach: Reach
    meter: Meter
    case: Case
    manifest: Manifest
    start: State
    attachments: Sequence[Attachment]

    def visit(
        self, step: Step, running: Running, opening: Sequence[Message], turns: list[Turn], hear: Hear | None
    ) -> tuple[Change, ...]:
        """Gives the changes to the service's state. If the case has no input, the customer speaks first."""
        session = self.reach.session(self.meter.gateway.pipeline_ledger, step.name)
        with session.open({"input": self.case.input, "now": self.manifest.now}):
            files = self._files(session) if step.attachments else None
            _require_heard(session, opening, has_own_words=bool(step.prompt or hear))
            session.reset(self.start)
            before = self._starting_state(session)
            self._converse(session, running, list(opening), files, turns, hear)
            after = session.read_state()
        if step.output_schema is not None and isinstance(running.output, str):
            running.output = results.parse_reply(running, running.output)
        return () if before is None or after is None else self._changes(before, after)

    def _files(self, session: Session) -> JsonValue:
        if not self.attachments:
            return None
        if not session.settings.send.uses("attachments"):
            cause = f"the case has attachments, and the send.body of {session.name} has no place for them"
            raise FaultError(CATEGORY, cause, retry=False)
        return [
            {"name": file.name, "media_type": file.media_type, "data": base64.b64encode(file.data).decode()}
            for file in self.attachments
        ]

    def _starting_state(self, session: Session) -> State | None:
        """What a reset failed to undo would be laid to the agent."""
        if (state := session.read_state()) is None:
            return None
        known: State = {key: state[key] for key in self.start if key in state}
        leeway = Leeway.of(self.case.expected.plus(self.manifest.grading))
        if mismatch := next(mismatches(self.start, known, leeway), None):
            cause = (
                f"{session.name} does not start from the test set's state, as {pointer_to(mismatch.at)!r} "
                "differs; check its reset hook, and that nothing else is using the service"
            )
            raise FaultError(CATEGORY, cause, retry=True)
        return state

    def _changes(self, before: State, after: State) -> tuple[Change, ...]:
        """A part that the test set's state does not have counts only if the trial changed it."""
        others = {
            key for key in before.keys() - self.start.keys() if repr(before[key]) == repr(after.get(key))
        }
        emptied: State = dict.fromkeys(sorted(before.keys() - self.start.keys() - after.keys() - others))
        end = {key: value for key, value in after.items() if key not in others} | emptied
        return tuple(changes_between(self.start, end))

    def _converse(
        self,
        session: Session,
        running: Running,
        messages: list[Message],
        files: JsonValue,
        turns: list[Turn],
        hear: Hear | None,
    ) -> None:
        is_last = False

        def customer_goes_on(said: str | None) -> bool:
            nonlocal is_last
            if hear is None:
                return False
            turn = hear(said)
            if turn.text:
                turns.append(Speech(role="customer", text=turn.text))
            messages.append(Message(role="user", content=without_stop(turn.text)))
            is_last = STOP in turn.text
            return not turn.ended

        going = customer_goes_on(None) if hear and self.case.input is None else True
        while going:
            said = self._send(session, running, messages, files)
            files = None
            turns += [*said.uses, Speech(role="agent", text=said.text)]
            if not (is_last and was_goodbye(messages[-1].content, said.uses)):
                running.output = said.output
            messages.append(Message(role="assistant", content=said.text))
            self._require_within_cap()
            ends = self.manifest.environment.ends_conversation
            ended = said.ended or any(use.name in ends and not use.refused for use in said.uses)
            going = not ended and customer_goes_on(said.text)

    def _send(self, session: Session, running: Running, messages: list[Message], files: JsonValue) -> Said:
        self.meter.require_step()
        chat: list[JsonValue] = [{"role": each.role, "content": each.content} for each in messages]
        names: dict[str, JsonValue] = {
            "message": messages[-1].content,
            "messages": chat,
            "history": chat[:-1],
            "attachments": files,
        }
        try:
            said, answer = session.send(tuple(messages), names)
        except FailedError:
            running.cost_usd = None
            raise
        self.meter.used(running, answer, answer.latency_ms / 1000)
        return said

    def _require_within_cap(self) -> None:
        purse = self.meter.gateway.pipeline_ledger.purse
        cap = f"the cap of ${plain_usd(purse.cap)}"
        if purse.useful > purse.cap:
            cause = f"the cost that the service reported passed {cap}"
            raise FailedError(Failure(category="capped", cap="usd", cause=cause))
        if purse.spent > purse.cap:
            raise FaultError(
                "lost_calls", f"{cap} was passed only because earlier attempts count too", retry=False
            )


def _require_heard(session: Session, opening: Sequence[Message], *, has_own_words: bool) -> None:
    """A service must not be scored on what its request had no place for."""
    uses = session.settings.send.uses
    if has_own_words and not (uses("message") or uses("messages")):
        what = "a prompt or a customer's words; add {{ message }}"
    elif sum(each.role != "system" for each in opening) > 1 and not any(map(uses, _WITH_EARLIER_TURNS)):
        what = "the case's earlier messages; add {{ messages }} or {{ history }}"
    else:
        return
    raise FaultError(CATEGORY, f"the send.body of {session.name} has no place for {what}", retry=False)
