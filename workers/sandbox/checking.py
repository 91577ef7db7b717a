"""Finding out, when a test set is pushed, whether its environment loads and what its expected actions do."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated, Literal

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from pydantic import Field, TypeAdapter

from orchestrator.calls.messages import Tool
from orchestrator.errors import Problem
from orchestrator.shapes import Value
from orchestrator.testsets.environment import ActionList, EndState, EnvironmentCheck
from orchestrator.text import storable
from workers.interrupt import Interrupt
from workers.sandbox.backend import Backend, Bundle, RunawayError, Sandbox, SandboxError
from workers.sandbox.door import Door
from workers.sandbox.grading import OpenSandbox

START_SECONDS = 60.0
IMPORT_SECONDS = 20.0
ACTION_SECONDS = 10.0


class _Check(Value):
    type: Literal["check"] = "check"


class _Loading(Value):
    """The environment's files are about to be read, so what goes wrong from here on is their doing."""

    type: Literal["loading"]


class _Loaded(Value):
    type: Literal["loaded"]
    found: EnvironmentCheck


class _Started(Value):
    """The next part starts: the setup, the health checks or an action."""

    type: Literal["started"]


class _Acted(Value):
    type: Literal["acted"]
    end_state: EndState
    """If broken, by the last action that started."""


class _Idle(Value):
    type: Literal["idle"]
    clean: bool
    """The actions left no file that later ones could find."""


_LOADING, _LOADED, _IDLE = TypeAdapter(_Loading), TypeAdapter(_Loaded), TypeAdapter(_Idle)
_PROGRESS: TypeAdapter[_Started | _Acted] = TypeAdapter(
    Annotated[_Started | _Acted, Field(discriminator="type")]
)


class Bench:
    """An environment in a sandbox, which is replaced whenever a list of actions leaves it unfit for more.

    Its methods raise SandboxError for a fault that is not the environment's.
    """

    def __init__(
        self,
        open_sandbox: OpenSandbox,
        *,
        import_seconds: float = IMPORT_SECONDS,
        action_seconds: float = ACTION_SECONDS,
    ) -> None:
        self._open_sandbox = open_sandbox
        self._import_seconds = import_seconds
        self._action_seconds = action_seconds
        self._stack = ExitStack()
        self._open: tuple[Door, EnvironmentCheck] | None = None
        self._used = False

    def load(self) -> EnvironmentCheck:
        return self._opened()[1]

    def run(self, action_list: ActionList) -> EndState:
        if not (action_list.setup or action_list.actions or action_list.examined):
            return EndState()
        while True:
            door, loaded = self._opened()
            if loaded.problems:
                self.close()
                return EndState(broken=storable(f"the environment does not load: {loaded.problems[0]}", 500))
            end_state, reusable = _act(door, action_list, self._action_seconds)
            used, self._used = self._used, True
            if not reusable:
                self.close()
            # The limits are a whole sandbox's, so a list is blamed only for passing them alone.
            if reusable or not (used and end_state.broken):
                return end_state

    def close(self) -> None:
        self._open, self._used = None, False
        self._stack.close()

    def _opened(self) -> tuple[Door, EnvironmentCheck]:
        if self._open is None:
            door = Door(self._stack.enter_context(self._open_sandbox()))
            self._open = door, _load(door, self._import_seconds)
        return self._open


def check_environment(
    backend: Backend,
    bundle: Bundle,
    action_lists: Sequence[ActionList],
    interrupt: Interrupt,
    *,
    image: str | None = None,
    import_seconds: float = IMPORT_SECONDS,
    action_seconds: float = ACTION_SECONDS,
) -> EnvironmentCheck:
    """Raises SandboxError for a fault that is not the environment's, and InterruptedWorkError."""

    @contextmanager
    def open_sandbox() -> Iterator[Sandbox]:
        with backend.open(bundle, image) as sandbox, interrupt.waking(sandbox.kill):
            yield sandbox

    bench = Bench(open_sandbox, import_seconds=import_seconds, action_seconds=action_seconds)
    try:
        with closing(bench):
            loaded = bench.load()
            if loaded.problems:
                return loaded
            return loaded.model_copy(update={"end_states": tuple(map(bench.run, action_lists))})
    except SandboxError:
        interrupt.check()
        raise


def _load(door: Door, seconds: float) -> EnvironmentCheck:
    door.send(_Check())
    try:
        door.receive(_LOADING, START_SECONDS)
    except TimeoutError:
        raise SandboxError(f"the sandbox did not start in {START_SECONDS:g} s") from None
    try:
        _, loaded = door.receive(_LOADED, seconds)
    except TimeoutError:
        cause = f"importing it did not finish in {seconds:g} s"
    except RunawayError as error:
        cause = f"while it was loaded, {error}"
    else:
        found = loaded.found
        listed = (("tools", found.tools), ("customer_tools", found.customer_tools))
        misfits = (
            _schema_problem(tool, f"environment/{stem}.json") for stem, tools in listed for tool in tools
        )
        problems = found.problems or tuple(filter(None, misfits))
        return EnvironmentCheck(problems=problems) if problems else found
    return EnvironmentCheck(problems=(Problem(message=cause, file="environment/tools.py"),))


def _schema_problem(tool: Tool, file: str) -> Problem | None:
    try:
        Draft202012Validator.check_schema(tool.parameters, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        field = ".".join([tool.name, *map(str, error.absolute_path)])
        message = storable(f"is not valid JSON Schema: {error.message}", 300)
        return Problem(message=message, field=field, file=file)
    return None


def _act(door: Door, action_list: ActionList, seconds: float) -> tuple[EndState, bool]:
    """The end state, and whether the sandbox is fit for another list."""
    parts = _parts(action_list)
    started = 0
    reusable = False
    try:
        door.send(action_list)
        while isinstance(frame := door.receive(_PROGRESS, seconds)[1], _Started):
            started += 1
            if started > len(parts):
                raise SandboxError("the sandbox broke the protocol: it ran more actions than it was given")
        reusable = door.receive(_IDLE, seconds)[1].clean
    except TimeoutError:
        if not started:
            raise SandboxError(f"the sandbox did not start an action in {seconds:g} s") from None
        cause = f"did not finish in {seconds:g} s"
    except RunawayError as error:
        cause = f"could not finish: {error}"
    else:
        if frame.end_state.broken is None:
            return frame.end_state, reusable
        cause = f"was refused: {frame.end_state.broken}"
    return EndState(broken=storable(f"{parts[max(started, 1) - 1]} {cause}", 500)), reusable


def _parts(action_list: ActionList) -> list[str]:
    """What the sandbox is to do, in order."""
    actions = [
        f"action {number} ({action.name}{', by the customer' if action.by == 'customer' else ''})"
        for number, action in enumerate(action_list.actions, start=1)
    ]
    setup = ["the setup"] if action_list.setup else []
    if not action_list.examined:
        return setup + actions
    return [*setup, "the health checks", *actions, "the health checks after the last action"]
