"""All that a build has made so far. It is stored after every step, and a later attempt goes on from it."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from orchestrator.builds.replies import ToolReply, WorldReply
from orchestrator.builds.spec import BuildSpec
from orchestrator.builds.views import (
    Basis,
    BuildReport,
    BuiltFault,
    BuiltScenario,
    BuiltTool,
    DeclaredTool,
    Dropped,
    Repair,
)
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Action, Edit


@dataclass(frozen=True)
class Order:
    """What is to be built."""

    spec: BuildSpec
    tools: tuple[DeclaredTool, ...]
    placed_at: datetime


class KeptTool(Value):
    reply: ToolReply
    first: ToolReply
    """Before any mending. The request for faults shows this, so that it is the same in every attempt."""
    view: BuiltTool
    mendings: int = 0


class Draft(BaseModel):
    world: WorldReply | None = None
    basis: Basis | None = None
    """The world's."""
    tools: dict[str, KeptTool] = Field(default_factory=dict)
    faults: list[BuiltFault] = Field(default_factory=list)
    proven: list[BuiltScenario] = Field(default_factory=list)
    stories: dict[str, str] = Field(default_factory=dict)
    """By scenario."""
    dropped: list[Dropped] = Field(default_factory=list)
    repairs: list[Repair] = Field(default_factory=list)
    search_seconds: float = 0

    @property
    def released(self) -> list[BuiltScenario]:
        return [scenario for scenario in self.proven if scenario.id in self.stories]

    @property
    def handoff(self) -> Action | None:
        name = self.world.handoff_tool if self.world else None
        tool = self.tools.get(name or "")
        return Action(name=tool.view.name, arguments=tool.reply.examples[0]) if tool else None

    def was_dropped(self, kind: str, name: str) -> bool:
        return any((one.kind, one.name) == (kind, name) for one in self.dropped)

    def faults_of(self, scenario: BuiltScenario) -> list[BuiltFault]:
        return [fault for fault in self.faults if fault.id in scenario.faults]

    def setup_of(self, scenario: BuiltScenario) -> tuple[Edit, ...]:
        return tuple(edit for fault in self.faults_of(scenario) for edit in fault.setup)

    def report(self) -> BuildReport:
        """In an order that does not depend on which reply came first."""
        return BuildReport(
            world=self.basis,
            tools=tuple(self.tools[name].view for name in sorted(self.tools)),
            faults=tuple(self.faults),
            scenarios=tuple(self.released),
            dropped=tuple(sorted(self.dropped, key=lambda one: (one.kind, one.name))),
            repairs=tuple(sorted(self.repairs, key=lambda one: (one.subject, one.round))),
            search_seconds=round(self.search_seconds, 2),
        )
