"""Builds, as the API shows them."""

from datetime import datetime
from typing import Literal

from orchestrator.calls.messages import Tool
from orchestrator.jobs.views import JobStatus, StepModel, StopReason, Waiting
from orchestrator.shapes import Bound, Usd, Value
from orchestrator.testsets.cases import Action, Edit, Party

Stage = Literal["world", "tools", "faults", "proofs", "stories", "done"]

UNBUILDABLE = "unbuildable"
"""The kind of stop that resuming would only meet again: the model's replies gave nothing to go on with."""


class DeclaredTool(Tool):
    used_by: Party


class BuildPlan(Value):
    models: dict[str, StepModel]
    """By step."""


class Ground(Value):
    """A rule in the code, and the words that it rests on."""

    rule: str
    quote: str
    source: str
    """A policy's name, or `the tool list`."""
    line: int | None = None


class Assumption(Value):
    assumed: str
    question: str = ""
    """What the policy's owner has to decide."""


class Basis(Value):
    grounds: tuple[Ground, ...] = ()
    assumptions: tuple[Assumption, ...] = ()


class BuiltTool(Basis):
    name: str
    used_by: Party
    rounds: int
    """How many replies it took."""


class BuiltFault(Value):
    id: str
    description: str
    symptom: str
    setup: tuple[Edit, ...]
    failing: tuple[str, ...]
    """The health checks that it breaks."""
    repair: tuple[Action, ...]
    """What the search found. Empty for a hand-off."""
    skippable: tuple[Action, ...] = ()
    """The steps of that repair which the policy asks for, but without which a trial passes too."""
    handoff: str | None = None
    """The words of the policy by which the agent may not repair it."""


class BuiltScenario(Value):
    id: str
    faults: tuple[str, ...]
    actions: tuple[Action, ...]
    """Its proof."""
    handoff: bool = False


class Dropped(Value):
    kind: Literal["tool", "fault", "scenario"]
    name: str
    reason: str


class Repair(Value):
    """A reply that went back to the model."""

    subject: str
    round: int
    """From 0."""
    problem: str


class BuildReport(Value):
    world: Basis | None = None
    tools: tuple[BuiltTool, ...] = ()
    faults: tuple[BuiltFault, ...] = ()
    scenarios: tuple[BuiltScenario, ...] = ()
    """Those that have both a proof and a story."""
    dropped: tuple[Dropped, ...] = ()
    repairs: tuple[Repair, ...] = ()
    search_seconds: float = 0
    """Searching and replaying proofs."""


class BuildProgress(Value):
    stage: Stage = "world"
    done: int = 0
    total: int = 0
    """Of this stage's tools, proofs or stories."""


class BuildSummary(Value):
    id: str
    name: str
    model: str
    status: JobStatus
    progress: BuildProgress
    stop: StopReason | None
    waiting: Waiting | None = None
    """Set through an outage of its model."""
    cost_usd: Usd | None
    budget_usd: Bound
    created_at: datetime
    finished_at: datetime | None

    @property
    def active(self) -> bool:
        return self.finished_at is None


class Build(BuildSummary):
    report: BuildReport
    """What has been built so far."""


class BuildFiles(Value):
    files: dict[str, str]
    """The test set's text, by path."""
