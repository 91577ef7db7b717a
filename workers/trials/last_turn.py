"""The agent's turn on a message that the customer ends with the stop mark, such as a yes.

Most such messages are a goodbye, and nothing tells them apart for sure. So each gets its turn, and
the turn must not cost a finished trial its caps or its output.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from pydantic import JsonValue

from orchestrator.pipelines.steps import CUSTOMER, Pipeline, Step
from orchestrator.text import load_json
from orchestrator.trials.record import ToolUse, Turn
from workers.gateway.endings import FailedError, FaultError
from workers.inside.steps import without_stop
from workers.sandbox.frames import CustomerTurn
from workers.trials.meter import Meter, Running

Hear = Callable[[str | None], CustomerTurn]

_DECORATION = " \t\r\n.,!*_`\"'-"
_QUESTION_MARKS = frozenset("?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}")


def was_goodbye(message: str, then: Sequence[Turn]) -> bool:
    """Whether the customer's last message asked nothing, and the agent then did nothing."""
    return _QUESTION_MARKS.isdisjoint(message) and not any(isinstance(turn, ToolUse) for turn in then)


class LastTurn:
    _step: Step

    def __init__(self, meter: Meter, pipeline: Pipeline, turns: Sequence[Turn], *, allowed: bool) -> None:
        """`turns` is the trial's own list, which grows."""
        self._meter = meter
        self._pipeline = pipeline
        self._turns = turns
        self._allowed = allowed
        self.given = False
        self._message = self._reply_before = ""
        self._reply: str | None = None
        self._first_turn = self._steps_before = self._most_steps = 0

    def hear(self, respond: Hear, said: str | None) -> CustomerTurn:
        """After the last turn, the conversation ends with no further message."""
        if self.given:
            self._reply = said
            return CustomerTurn(text="", ended=True)
        self._most_steps = max(self._most_steps, self._meter.steps - self._steps_before)
        self._steps_before = self._meter.steps
        turn = respond(said)
        has_words = bool(without_stop(turn.text).strip(_DECORATION))
        if not (turn.ended and has_words and self._allowed and self._has_room() and self._is_recorded()):
            return turn
        self.given, self._message, self._reply_before = True, turn.text, said or ""
        self._first_turn = len(self._turns)
        return CustomerTurn(text=turn.text, ended=False)

    @contextmanager
    def during(self, step: Step, running: Running) -> Iterator[None]:
        """Wraps a step that may talk to the customer."""
        if self.given:
            yield
            return
        self._step, self._steps_before = step, self._meter.steps
        try:
            yield
        except (FailedError, FaultError) as error:
            if not (self.given and self._can_be_cut_short() and self._is_out_of_room(error)):
                raise
            reply = self._reply_before if self._reply is None else self._reply
            running.output = _as_returned(reply) if step.program else reply
        if (
            self.given
            and self._reply is not None
            and was_goodbye(self._message, self._turns[self._first_turn :])
        ):
            running.output = self._output_before(running.output, self._reply)

    def _can_be_cut_short(self) -> bool:
        """Whether the step's result is known without its help, and no later step needs its sandbox."""
        program = self._step.program
        is_known = bool(program.entrypoint and not program.keeps_state) if program else not self._step.http
        return is_known and self._step is self._pipeline.steps[-1]

    def _has_room(self) -> bool:
        """A turn that must be seen to its end gets as many steps as the longest one took."""
        steps = self._pipeline.steps
        later = sum(step.calls_a_model for step in steps[steps.index(self._step) + 1 :])
        needed = min(self._most_steps, 1) if self._can_be_cut_short() else self._most_steps
        try:
            self._meter.require_step(needed + later - 1)
        except FailedError:
            return False
        return True

    def _is_recorded(self) -> bool:
        """A replay goes on only if its recording does. An export adds an empty reply of the customer's."""
        left = self._replies_left()
        # A program may call a model once the conversation is over, so its own replies show nothing.
        if self._step.program and CUSTOMER in left:
            return left[CUSTOMER] > 0
        return not left or max(left.values()) > 0

    def _is_out_of_room(self, error: FailedError | FaultError) -> bool:
        if isinstance(error, FailedError):
            if error.failure.category in ("truncated", "context_overflow"):
                return was_goodbye(self._message, self._turns[self._first_turn :])
            return error.failure.cap is not None
        return error.category == "recording" and min(self._replies_left().values(), default=0) < 0

    def _replies_left(self) -> dict[str, int]:
        return self._meter.gateway.replies_left([CUSTOMER, *self._step.model_steps])

    def _output_before(self, output: JsonValue, reply: str) -> JsonValue:
        """The reply to a goodbye must not take the place of the answer."""
        if output == reply or not (output or reply):
            return _as_returned(self._reply_before) if self._step.program else self._reply_before
        if isinstance(output, dict) and output.get("content") == reply:
            return output | {"content": self._reply_before}
        return _as_returned(self._reply_before) if output == _as_returned(reply) else output


def _as_returned(reply: str) -> JsonValue:
    """A program tells the customer an object or a list as JSON."""
    with suppress(ValueError):
        if isinstance(value := load_json(reply), dict | list):
            return value
    return reply
