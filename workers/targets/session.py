"""One attempt's session with a target: its place in the queue, its hooks, and its journaled requests."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar
from urllib.parse import quote

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.calls.journal import Answer, Outcome
from orchestrator.calls.messages import Message, Reply, Request
from orchestrator.database.engine import OUTAGES, brief, statement
from orchestrator.grading.states import State
from orchestrator.jobs.views import StepModel
from orchestrator.targets import places
from orchestrator.work.queue import TrialClaim
from workers import clock
from workers.blame import CallError, Ending, Party
from workers.gateway.conversation import Conversation
from workers.gateway.health import Source
from workers.gateway.ledger import Ledger
from workers.gateway.limits import Admission, Limits
from workers.gateway.purse import Quote
from workers.gateway.route import Route, Traffic
from workers.holds import Hold
from workers.targets import replies
from workers.targets.line import Line, Received, Target
from workers.targets.replies import Said
from workers.targets.settings import Endpoint
from workers.targets.shapes import Names, as_text

T = TypeVar("T")

CATEGORY: Party = "target"
_CUT_OFF = (Ending.LOST, Ending.CUT_OFF, Ending.ABORTED)
_UNBOUNDED = Quote(max_tokens=0, worst_case=None)
_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 1.0
# It goes into paths and headers.
_CONVERSATION = re.compile(r"(?!\.+$)[!-~]{1,2000}")


@dataclass(frozen=True)
class Attempt:
    engine: sa.Engine
    claim: TrialClaim
    hold: Hold
    traffic: Traffic


class Session:
    """A service remembers, so no request is answered from the journal: each attempt starts afresh."""

    def __init__(self, target: Target, attempt: Attempt, ledger: Ledger, step: str, model: StepModel) -> None:
        claim = attempt.claim
        attempt.hold.starts_over = True
        self.settings = target.settings
        self.name = model.settings.model
        self._target = target
        self._attempt = attempt
        self._ledger = ledger
        self._step = step
        self._model = model
        self._conversation = Conversation()
        self._cut_off = False
        self._names: dict[str, JsonValue] = {
            "session": str(uuid.uuid4()),
            "job": claim.job_id,
            "case": claim.case_id,
            "trial": claim.index,
        }
        headers = {
            "X-Trialyard-Job": claim.job_id,
            "X-Trialyard-Case": quote(claim.case_id, safe=""),
            "X-Trialyard-Trial": str(claim.index),
            "X-Trialyard-Step": step,
            "X-Trialyard-Session": str(self._names["session"]),
        }
        self._line = Line(target, headers, attempt.hold.abort)

    @contextmanager
    def open(self, names: Names) -> Iterator[None]:
        """Waits for a place, which is held from the reset to the reading of the end state."""
        self._names.update(names)
        engine = self._attempt.engine
        with closing(self._line):
            with brief(engine) as db:
                place = places.join(db, self.name, self._attempt.claim.lease)
            try:
                self._wait_for(place)
                yield
            finally:
                # Otherwise the place ends with the lease, and then stays empty while the service settles.
                if not self._cut_off:
                    with suppress(*OUTAGES), statement(engine) as db:
                        places.leave(db, place)

    def _wait_for(self, place: int) -> None:
        hold = self._attempt.hold
        with hold.waiting("capacity", f"{self.name} has as many sessions open as it may"):
            while True:
                with brief(self._attempt.engine) as db:
                    to_go = places.advance(db, self.name, place, self.settings.settling)
                if not to_go:
                    return
                hold.interrupt.sleep(min(to_go * _POLL_SECONDS, _LONGEST_POLL_SECONDS))

    def reset(self, state: State) -> None:
        def once(endpoint: Endpoint) -> None:
            with statement(self._attempt.engine) as db:
                places.require_held(db, self._attempt.claim.lease)
            self._follow(replies.read_reset(self._target, self._request(endpoint, {"state": state})))

        if hook := self.settings.reset:
            self._hook("reset", lambda: once(hook))

    def read_state(self) -> State | None:
        """None if the target has no hook for it."""
        if (hook := self.settings.read_state) is None:
            return None
        return self._hook(
            "read_state", lambda: replies.read_state(self._target, self._request(hook, {}), hook.at)
        )

    def send(self, messages: tuple[Message, ...], names: Names) -> tuple[Said, Answer]:
        prepared = self._conversation.prepare(Request(messages=messages))

        route = self._route(self.name, Limits(self.name, first_width=1))

        def once() -> tuple[Said, Answer]:
            with route.turn() as turn:
                said, answer = exchange(turn)
            return said, route.without_queue(turn, answer, self._ledger)

        def exchange(turn: Admission) -> tuple[Said, Answer]:
            nonlocal prepared
            self._ledger.wait_for_room(_UNBOUNDED)
            call_id = self._ledger.reserve(self._step, self._model, prepared, _UNBOUNDED)
            assert call_id is not None, "every budget has room for a call that reserves nothing"
            started = clock.now()
            try:
                said = replies.read_reply(self._target, self._request(self.settings.send, names))
                self._follow(said.conversation)
            except CallError as error:
                self._cut_off |= error.ending in _CUT_OFF
                lost, untouched = error.ending in _CUT_OFF, not error.billed
                cost = (
                    Decimal(0) if untouched and "cost_usd" in self.settings.reply.model_fields_set else None
                )
                outcome = Outcome("lost" if lost else "rejected", cost, fault=str(error))
                self._ledger.settle(call_id, _UNBOUNDED, outcome)
                prepared = prepared.after(call_id)
                raise
            latency_ms = (clock.now() - started) * 1000
            route.answered(turn, latency_ms / 1000)
            reply = Reply(message=Message(role="assistant", content=said.text), served_model=said.version)
            outcome = Outcome(
                "answered", said.cost, reply=reply, latency_ms=latency_ms, crowded=turn.doubtful
            )
            self._ledger.settle(call_id, _UNBOUNDED, outcome)
            self._conversation.answered(prepared, call_id, reply)
            return said, Answer(call_id, reply, 0, latency_ms, said.cost)

        return route.retrying(once, repeatable=False)

    def _request(self, endpoint: Endpoint, names: Names) -> Received:
        try:
            return self._line.request(endpoint, {**self._names, **names})
        except CallError as error:
            self._cut_off |= error.ending in _CUT_OFF
            raise

    def _follow(self, given: JsonValue) -> None:
        if given is None:
            return
        if not _CONVERSATION.fullmatch(as_text(given)):
            raise CallError(
                Ending.REJECTED, "its id for the conversation is not one word of ASCII", billed=True
            )
        self._names["conversation"] = given

    def _hook(self, name: str, once: Callable[[], T]) -> T:
        """A hook can be down while the agent is not, so it has a route of its own."""
        route = self._route(f"{self.name}: its {name} hook", Limits(self.name))

        def answered() -> T:
            with route.turn() as turn:
                try:
                    found = once()
                except CallError as error:
                    if error.ending is Ending.DECLINED:
                        # Only the agent can decline the task. A hook that answers so is broken.
                        raise CallError(Ending.UNKNOWN, str(error), billed=True) from None
                    raise
                route.answered(turn, 0)
                return found

        return route.retrying(answered, repeatable=False)

    def _route(self, name: str, limits: Limits) -> Route:
        attempt = self._attempt
        source = Source.of(attempt.claim, name, self._step)
        return Route(attempt.traffic, CATEGORY, source, limits, self.settings, attempt.hold)
