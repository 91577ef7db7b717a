"""Running one piece of code in a sandbox. It imports little, so that any Python can load it."""

import json
import textwrap
import uuid
from contextlib import contextmanager

from pydantic import TypeAdapter

from orchestrator.calls.messages import Message, Reply, Tool, ToolCall
from workers.sandbox.backend import Bundle
from workers.sandbox.door import Door
from workers.sandbox.frames import CallModel, RunAgent, RunPipeline, TrialFrame

FRAMES = TypeAdapter(TrialFrame)
PATIENCE = 60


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


def tool_that(body):
    source = "import ctypes, os, signal, sys, time\ndef run(state):\n"
    return environment(source + textwrap.indent(textwrap.dedent(body), "    "))


@contextmanager
def running(backend, body):
    """A sandbox whose one tool has been called, and runs `body`. That may be a bundle from `tool_that`."""
    with backend.open(body if isinstance(body, Bundle) else tool_that(body)) as sandbox:
        door = Door(sandbox)
        door.send(RunPipeline(agent=True, tools=(Tool(name="run", parameters={"type": "object"}),)))
        hello = (Message(role="user", content="Hello"),)
        door.send(RunAgent(system=None, messages=hello, has_customer=False, customer_opens=False))
        while not isinstance(door.receive(FRAMES, PATIENCE)[1], CallModel):
            pass
        door.send(calls(("run", {})))
        yield sandbox, door


def result_of(backend, body):
    with running(backend, body) as (_, door):
        return door.receive(FRAMES, PATIENCE)[1].turn.result
