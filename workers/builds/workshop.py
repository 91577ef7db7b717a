"""Having generated code run, each time in a fresh sandbox.

What the code does wrong raises RejectedError. Any other fault is a SandboxError, and never the reply's.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Literal

from pydantic import Field, JsonValue, TypeAdapter

from orchestrator.builds.files import ALLOWED_FILE, working_copy
from orchestrator.builds.replies import RejectedError, ToolReply, WorldReply
from orchestrator.builds.sources import chooser_of
from orchestrator.builds.views import DeclaredTool
from orchestrator.grading.states import changes_of
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Action, Edit
from orchestrator.testsets.environment import Change
from orchestrator.text import digest
from workers.inside.supervisor import NOW_FILE
from workers.inside.workshop import CHOOSERS
from workers.sandbox.backend import Bundle, RunawayError, Sandbox, SandboxError
from workers.sandbox.checking import START_SECONDS, Bench
from workers.sandbox.door import Door
from workers.sandbox.frames import Ready

TRY_SECONDS = 60.0
SEARCH_SECONDS = 300.0

Opener = Callable[[Bundle], AbstractContextManager[Sandbox]]


class _Tool(Value):
    name: str
    examples: tuple[dict[str, JsonValue], ...]
    setups: tuple[tuple[Change, ...], ...]


class _Work(Value):
    type: Literal["build"] = "build"
    choosers: dict[str, str]
    tool: _Tool | None = None
    setup: tuple[Change, ...] = ()
    search: bool = False
    examples: dict[str, tuple[dict[str, JsonValue], ...]] = Field(default_factory=dict)
    """By tool. An agent needs the tools that only read to work in a broken world too."""
    among: tuple[dict[str, JsonValue], ...] | None = None


class Run(Value):
    call: str
    digest: str
    """Of its result and the state after it."""
    refused: bool


class Bug(Value):
    tool: str
    problem: str
    setup: tuple[Change, ...]
    """What turns the starting state into the one where it showed."""


class Worked(Value):
    type: Literal["worked"]
    runs: tuple[Run, ...] = ()
    failing: tuple[str, ...] = ()
    repair: tuple[Action, ...] | None = None
    skippable: tuple[Action, ...] = ()
    bugs: tuple[Bug, ...] = ()
    """The first of each tool. The search went on without those calls."""


_READY, _WORKED = TypeAdapter(Ready), TypeAdapter(Worked)


class Workshop:
    """A world with some of its tools."""

    def __init__(
        self,
        opener: Opener,
        world: WorldReply,
        declared: Sequence[DeclaredTool] = (),
        written: Mapping[str, ToolReply] | None = None,
    ) -> None:
        self._written = written or {}
        files = working_copy(world, declared, self._written) | {NOW_FILE: world.now or ""}
        files[f"environment/{CHOOSERS}.py"] = files.pop(ALLOWED_FILE)
        bundle = Bundle(f"{digest(files)}/build", {path: text.encode() for path, text in files.items()})
        self._open = partial(opener, bundle)
        self._choosers = {
            tool.name: chooser_of(tool.name)
            for tool in declared
            if tool.name in self._written and self._written[tool.name].allowed
        }

    def failing(self) -> tuple[str, ...]:
        return self._work(_Work(choosers={}), TRY_SECONDS).failing

    def runs(self, name: str, bugs: Sequence[Bug]) -> tuple[Run, ...]:
        """Of a tool's examples and allowed calls, in the starting world and after each of its setups."""
        reply = self._written[name]
        setups = ((), *map(changes_of, reply.setups), *(bug.setup for bug in bugs))
        tool = _Tool(name=name, examples=reply.examples, setups=setups)
        return self._work(_Work(choosers=self._choosers, tool=tool), TRY_SECONDS).runs

    def search(self, setup: Sequence[Edit], among: Sequence[Action] | None = None) -> Worked:
        calls = None if among is None else tuple(dict(action) for action in among)
        examples = {name: reply.examples for name, reply in self._written.items()} if among is None else {}
        work = _Work(
            choosers=self._choosers, setup=changes_of(setup), search=True, examples=examples, among=calls
        )
        return self._work(work, SEARCH_SECONDS)

    def bench(self) -> AbstractContextManager[Bench]:
        """What a push will check the proofs on."""
        return closing(Bench(self._open))

    def _work(self, work: _Work, seconds: float) -> Worked:
        with self._open() as sandbox:
            door = Door(sandbox)
            door.send(work)
            try:
                door.receive(_READY, START_SECONDS)
            except (TimeoutError, RunawayError) as error:
                raise SandboxError(f"the sandbox did not start: {str(error) or 'it timed out'}") from None
            try:
                return door.receive(_WORKED, seconds)[1]
            except TimeoutError:
                raise RejectedError(f"running it did not finish in {seconds:g} s") from None
            except RunawayError as error:
                raise RejectedError(str(error)) from None
