"""The worker's half of a trial, with the model and the customer played from a script."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from types import SimpleNamespace

import psutil

from orchestrator.calls.journal import Answer
from orchestrator.jobs.views import TrialCaps
from orchestrator.pipelines.steps import CUSTOMER, Pipeline, Step
from orchestrator.testsets.cases import Case, Expected, Manifest
from orchestrator.trials.record import Record, ToolUse
from tests.integration.sandbox.poking import says
from workers.interrupt import Interrupt
from workers.trials.bundling import pipeline_bundle
from workers.trials.library import LoadedJob, LoadedTestSet
from workers.trials.pipeline import run_pipeline

AGENT = Step(name="agent", kind="agent")


@dataclass
class Played:
    """Stands where the gateway does. Each reply costs a cent and takes a tenth of a second."""

    replies: Iterator
    customer: list
    cost: Decimal | None
    requests: list = field(default_factory=list)
    callers: list = field(default_factory=list)
    told_customer: list = field(default_factory=list)
    bundles: list = field(default_factory=list)
    done: Record | None = None
    log: str = ""

    def call(self, step, request, inspect=None):
        if step == CUSTOMER:
            self.told_customer.append(request.messages[-1].content if len(request.messages) > 2 else None)
            return Answer(0, says(self.customer.pop(0)), 100, 100, self.cost)
        self.callers.append(step)
        self.requests.append(request)
        return Answer(len(self.requests), next(self.replies), 100, 100, self.cost)

    def replies_left(self, steps):
        return {}

    @property
    def turns(self):
        return list(self.done.turns)

    @property
    def uses(self):
        return [turn for turn in self.turns if isinstance(turn, ToolUse)]


def play(
    backend,
    bundle,
    replies,
    customer=None,
    *,
    step=AGENT,
    pipeline=None,
    files=None,
    case_input="Hello",
    tools=(),
    ends=(),
    attachments=(),
    inherited=(),
    steps=1000,
    seconds=600,
    cost=Decimal("0.01"),
    hosts=None,
    interrupt=None,
):
    played = Played(iter(replies), list(customer or ()), cost)

    @contextmanager
    def open_sandbox(wanted):
        played.bundles.append(wanted)
        with backend.open(wanted) as sandbox:
            yield sandbox
            played.log += sandbox.log()

    pipeline = pipeline or Pipeline(steps=(step,))
    plan = SimpleNamespace(caps=TrialCaps(steps=steps, seconds=seconds, usd=1))
    job = LoadedJob(SimpleNamespace(pipeline=pipeline, plan=plan), pipeline_bundle(pipeline, files or {}))
    content = SimpleNamespace(
        tools=tools, customer_tools=(), manifest=Manifest(environment={"ends_conversation": ends})
    )
    story = None if customer is None else "You want help."
    case = Case.model_construct(id="a", input=case_input, customer=story, expected=Expected())
    test_set = LoadedTestSet(content, bundle, {})
    reach = hosts and SimpleNamespace(
        hosts=hosts, attempt=SimpleNamespace(hold=SimpleNamespace(interrupt=interrupt or Interrupt()))
    )
    played.done = run_pipeline(open_sandbox, played, job, test_set, case, attachments, inherited, reach)
    return played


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
