"""The worker's half of a trial, with the model and the customer played from a script."""

import json
import textwrap
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil
from pydantic import TypeAdapter

from orchestrator.calls.messages import Message, Reply, Tool, ToolCall
from orchestrator.pipelines.steps import Pipeline, Step
from orchestrator.trials.record import ToolUse
from workers.sandbox.backend import Bundle
from workers.sandbox.door import Door
from workers.sandbox.frames import AskCustomer, CallModel, Done, Happened, Ready, RunPipeline, TrialFrame

FRAMES = TypeAdapter(TrialFrame)
PATIENCE = 60
AGENT = Step(name="agent", kind="agent")


def environment(tools, state=None, **others):
    """Further files are named as in `policy_md`."""
    files = {"tools.py": textwrap.dedent(tools).lstrip("\n")}
    files |= {} if state is None else {"state.json": json.dumps(state)}
    files |= {".".join(name.rsplit("_", 1)): text for name, text in others.items()}
    return Bundle(uuid.uuid4().hex, {f"environment/{name}": text.encode() for name, text in files.items()})


def says(text, stop="end", **more):
    return Reply(message=Message(role="assistant", content=text, **more), stop=stop)


def calls(*wanted, text="", **more):
    """Each is a name and its arguments. All get one id, as they do from some servers."""
    tool_calls = [
        ToolCall(id="same", name=name, arguments=given if isinstance(given, str) else json.dumps(given))
        for name, given in wanted
    ]
    return says(text, "tool_calls", tool_calls=tool_calls, **more)


def opening(step=AGENT, case_input="Hello", tools=(), has_customer=False, ends=()):
    pipeline = Pipeline(steps=(step,))
    return RunPipeline(
        pipeline=pipeline, input=case_input, has_customer=has_customer, tools=tools, ends_conversation=ends
    )


@dataclass
class Played:
    requests: list = field(default_factory=list)
    told_customer: list = field(default_factory=list)
    turns: list = field(default_factory=list)
    done: Done | None = None
    log: str = ""

    @property
    def uses(self):
        return [turn for turn in self.turns if isinstance(turn, ToolUse)]


def play(backend, bundle, replies, customer=None, **request):
    played, replies, turns = Played(), iter(replies), iter(customer or ())
    with backend.open(bundle) as sandbox:
        door = Door(sandbox)
        door.send(opening(has_customer=customer is not None, **request))
        assert isinstance(door.receive(FRAMES, PATIENCE)[1], Ready)
        while played.done is None:
            stream, frame = door.receive(FRAMES, PATIENCE)
            match frame:
                case CallModel():
                    played.requests.append(frame.request)
                    door.send(next(replies), stream)
                case AskCustomer():
                    played.told_customer.append(frame.said)
                    door.send(next(turns), stream)
                case Happened():
                    played.turns.append(frame.turn)
                case Done():
                    played.done = frame
        played.log = sandbox.log()
    return played


@contextmanager
def running(backend, body):
    """A sandbox whose one tool has been called, and runs `body`."""
    source = "import ctypes, os, signal, sys, time\ndef run(state):\n"
    source += textwrap.indent(textwrap.dedent(body), "    ")
    with backend.open(environment(source)) as sandbox:
        door = Door(sandbox)
        door.send(opening(tools=(Tool(name="run", parameters={"type": "object"}),)))
        while not isinstance(door.receive(FRAMES, PATIENCE)[1], CallModel):
            pass
        door.send(calls(("run", {})))
        yield sandbox, door


def result_of(backend, body):
    with running(backend, body) as (_, door):
        return door.receive(FRAMES, PATIENCE)[1].turn.result


def mark():
    """A process name that nothing else on the machine has."""
    return f"ty{uuid.uuid4().hex[:10]}"


def spinners(name):
    """A tool's body: it and a daemon of its own take that name, ignore SIGTERM and loop for a minute."""
    return f"""
        ctypes.CDLL(None).prctl(15, b"{name}")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
        for _ in range(6000):
            time.sleep(0.01)
    """


def processes_named(name):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == name:
                found.append(process)
    return found


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
