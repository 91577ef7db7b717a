"""The worker's half of a program step: answering its loopback port until it exits or meets a cap."""

import base64
import posixpath
import signal
from collections.abc import Iterator, Sequence
from functools import partial

from pydantic import JsonValue, TypeAdapter

from orchestrator.calls.messages import Attachment, Reply
from orchestrator.grading.source import texts
from orchestrator.pipelines.steps import Program
from orchestrator.testsets.environment import Change
from orchestrator.text import load_json, storable
from orchestrator.trials.record import Failure
from workers import clock
from workers.gateway.endings import FailedError
from workers.hosts.asking import is_for_a_host
from workers.hosts.faults import error_phrases
from workers.hosts.proxy import Proxy
from workers.inside.values import plain
from workers.sandbox.backend import RunawayError, SandboxError
from workers.sandbox.door import BreachError, Door
from workers.sandbox.frames import (
    Dismiss,
    Done,
    Exited,
    Flow,
    Knock,
    Printed,
    ProgramFrame,
    Refused,
    RunProgram,
)
from workers.trials.desk import Desk
from workers.trials.leavings import Start
from workers.trials.meter import Meter, Running
from workers.trials.relay import Relay, weightier
from workers.trials.trouble import trouble_of
from workers.trials.waits import Waits

LOG_CHARACTERS = 16_000
_QUOTED_CHARACTERS = 300
_FRAMES: TypeAdapter[ProgramFrame] = TypeAdapter(ProgramFrame)
# A door can be watched by one thread only, so with calls in flight or hosts to hear from it is polled.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.001, 0.025


class ProgramRun:
    def __init__(self, door: Door, meter: Meter, running: Running, program: Program, desk: Desk) -> None:
        self._door = door
        self._meter = meter
        self._running = running
        self._program = program
        self._desk = desk
        self._waits = Waits()
        self._relay = Relay(meter, running, program, desk, self._waits, self._note_reply)
        self._quoted: set[str] = set()
        """The phrases of HTTP errors that the program had from its input or a model, and so from no host."""
        self._proxy = Proxy(meter.hosts, self._note)
        running.requests = self._proxy.requests

    def run(
        self, context: dict[str, JsonValue], attachments: Sequence[Attachment], start: Start
    ) -> tuple[Change, ...]:
        """Gives the changes to the state that its files show."""
        self._quoted.update(error_phrases(texts(context)))
        files = {f"../attachments/{posixpath.basename(file.name)}": file.data for file in attachments}
        files |= start.files_for(self._program)
        self._door.send(
            RunProgram(
                command=self._program.command,
                entrypoint=self._program.entrypoint,
                env=self._program.env,
                has_customer=self._desk.has_customer,
                has_tools=self._desk.has_tools,
                files={path: base64.b64encode(raw).decode() for path, raw in files.items()},
                context=context,
                database=self._program.database,
                script=start.script_for(self._program),
                leaves=self._program.leaves,
                certificates=hosts.certificates.decode() if (hosts := self._meter.hosts).rules else None,
            )
        )
        try:
            exited = self._serve()
        except BaseException as error:
            raise self._close(error) or error from None
        if ending := self._close(None, exited.output):
            raise ending
        self._take_output(exited)
        self._door.send(Dismiss())
        while not isinstance(self._receive(), Done):
            pass
        return start.changes(self._program, exited)

    def _close(self, ending: BaseException | None, output: str | None = None) -> BaseException | None:
        timed_out = isinstance(ending, FailedError) and ending.failure.cap == "seconds"
        outage = self._proxy.close(self._running.seconds if timed_out else None)
        ending = self._relay.close(ending)
        trouble = self._proxy.trouble(self._said(output)) or self._waits.trouble() or self._relay.trouble()
        self._running.trouble = trouble_of(trouble) if trouble else None
        return weightier(ending, self._waits.fault() or outage or self._relay.fault())

    def _said(self, output: str | None) -> Iterator[str]:
        """The phrases of the errors that the program caught and showed, less those that it only passed on."""
        quoted = self._quoted.union(error_phrases(self._desk.given()))
        shown = error_phrases([self._running.log, output or "", *self._desk.own_results()])
        yield from (phrase for phrase in shown if phrase not in quoted)

    def _note_reply(self, reply: Reply) -> None:
        written = [reply.message.content, *(call.arguments for call in reply.message.tool_calls)]
        if phrases := set(error_phrases(written)):
            # A model that repeats an error which the program has shown does not make it any less real.
            self._quoted |= phrases.difference(self._said(None))

    def _serve(self) -> Exited:
        patience = _SHORTEST_WAIT
        while True:
            if self._relay.busy:
                for stream, response in self._relay.responses(patience):
                    self._door.send(response, stream)
            for stream, news in self._proxy.news():
                self._door.send(news, stream)
                patience = 0
            frame = self._receive(patience)
            patience = min(max(2 * patience, _SHORTEST_WAIT), _LONGEST_WAIT) if frame is None else 0
            if isinstance(frame, Exited):
                return frame
            if isinstance(frame, Done):
                raise self._crash(frame.failure.cause if frame.failure else "its sandbox gave no output")

    def _receive(self, patience: float = 0) -> ProgramFrame | None:
        """The next frame, with a request or a piece of the log already seen to. None if there is none yet."""
        busy, left = self._relay.busy, self._meter.seconds_left
        timeout = 0 if busy else min(patience, left) if self._proxy.busy else left
        count = partial(self._meter.wait, self._running)
        try:
            # While a call is in flight, only the time that its answer takes counts.
            received = self._door.poll(_FRAMES, timeout, count, timed=not busy)
        except (RunawayError, BreachError) as error:
            raise self._crash(str(error)) from None
        if received is None:
            return None
        stream, frame = received
        if isinstance(frame, Printed):
            self._note(frame.text)
        elif isinstance(frame, Flow):
            self._proxy.pass_on(stream, frame)
            if frame.end:
                self._waits.hung_up(stream)
                self._relay.drop_repeats()
        elif isinstance(frame, Refused):
            self._note(f"[trialyard refused a request: {frame.cause}]\n")
            self._relay.note_limit(frame.cause)
        elif isinstance(frame, Knock) and is_for_a_host(frame):
            if response := self._proxy.start(stream, frame):
                self._door.send(response, stream)
        elif isinstance(frame, Knock):
            if to_customer := frame.path.startswith("/customer"):
                self._waits.begin(stream, "customer")
            response = self._desk.serve(frame.method, frame.path, frame.body.encode("latin-1"))
            if to_customer:
                self._waits.answered(stream, clock.now())
            if response is None and (response := self._relay.start(stream, frame)):
                self._note(f"[trialyard refused a request: {self._relay.refused}]\n")
            if response:
                self._door.send(response, stream)
        return frame

    def _note(self, text: str) -> None:
        self._running.log = storable((self._running.log + text)[-LOG_CHARACTERS:], LOG_CHARACTERS)

    def _take_output(self, exited: Exited) -> None:
        if exited.status == -signal.SIGKILL:
            # The machine sends it when it is short of memory, which need not be this trial's doing.
            raise SandboxError("the program was killed by a signal")
        if exited.status:
            how = f"exited with status {exited.status}" if exited.status > 0 else "was ended by a signal"
            raise self._crash(f"the program {how}")
        if exited.problem:
            raise FailedError(Failure(category="invalid_output", cause=exited.problem))
        if not (exited.output and exited.output.strip()):
            if self._program.keeps_state:
                return
            raise self._crash("the program exited without writing its output to $TRIALYARD_OUTPUT")
        try:
            self._running.output = plain(load_json(exited.output))
        except ValueError as error:
            cause = f"what the program wrote to $TRIALYARD_OUTPUT is not JSON: {error}"
            raise FailedError(Failure(category="invalid_output", cause=cause)) from None
        self._desk.note_output(self._running.output)

    def _crash(self, cause: str) -> FailedError:
        log = self._running.log.strip()
        cause += f"; its log ends: {log[-_QUOTED_CHARACTERS:]}" if log else "; it printed nothing"
        if stop := self._relay.bad_stop:
            return FailedError(Failure(category=stop.category, cause=f"{stop.cause}, and {cause}"))
        return FailedError(Failure(category="crashed", cause=cause))
