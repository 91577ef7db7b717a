"""Finding out, when a test set is pushed, whether its environment loads and what its expected actions do."""

from collections import deque
from collections.abc import Sequence
from typing import Annotated, Literal

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from pydantic import Field, JsonValue, TypeAdapter

from orchestrator.calls.messages import Tool
from orchestrator.errors import Problem
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Action
from orchestrator.testsets.environment import EndState, EnvironmentCheck
from orchestrator.text import storable
from workers.interrupt import Interrupt
from workers.sandbox.backend import Backend, Bundle, RunawayError, SandboxError
from workers.sandbox.door import Door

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
    problems: tuple[Problem, ...]
    tools: tuple[Tool, ...]
    start: dict[str, JsonValue] | None = None


class _Act(Value):
    actions: tuple[Action, ...]


class _Acting(Value):
    """The next action starts."""

    type: Literal["acting"]


class _Acted(Value):
    type: Literal["acted"]
    end_state: EndState
    """If broken, by the last action that started."""


class _Idle(Value):
    type: Literal["idle"]
    clean: bool
    """The actions left no file that later ones could find."""


_LOADING, _LOADED, _IDLE = TypeAdapter(_Loading), TypeAdapter(_Loaded), TypeAdapter(_Idle)
_PROGRESS: TypeAdapter[_Acting | _Acted] = TypeAdapter(
    Annotated[_Acting | _Acted, Field(discriminator="type")]
)


def check_environment(
    backend: Backend,
    bundle: Bundle,
    action_lists: Sequence[Sequence[Action]],
    interrupt: Interrupt,
    *,
    image: str | None = None,
    import_seconds: float = IMPORT_SECONDS,
    action_seconds: float = ACTION_SECONDS,
) -> EnvironmentCheck:
    """Raises SandboxError for a fault that is not the environment's, and InterruptedWorkError."""
    waiting = deque(action_lists)
    end_states: list[EndState] = []
    while True:
        try:
            with backend.open(bundle, image) as sandbox, interrupt.waking(sandbox.kill):
                door = Door(sandbox)
                loaded = _load(door, import_seconds)
                if loaded.problems:
                    return loaded
                used = False
                while waiting:
                    end_state, reusable = _act(door, waiting[0], action_seconds)
                    # The limits are a whole sandbox's, so a list is blamed only for passing them alone.
                    if reusable or not (used and end_state.broken):
                        end_states.append(end_state)
                        waiting.popleft()
                    if not reusable:
                        break
                    used = True
        except SandboxError:
            interrupt.check()
            raise
        if not waiting:
            return loaded.model_copy(update={"end_states": tuple(end_states)})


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
        problems = loaded.problems or tuple(filter(None, map(_schema_problem, loaded.tools)))
        return EnvironmentCheck(problems=problems, tools=() if problems else loaded.tools, start=loaded.start)
    return EnvironmentCheck(problems=(Problem(message=cause, file="environment/tools.py"),))


def _schema_problem(tool: Tool) -> Problem | None:
    try:
        Draft202012Validator.check_schema(tool.parameters, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        field = ".".join([tool.name, *map(str, error.absolute_path)])
        message = storable(f"is not valid JSON Schema: {error.message}", 300)
        return Problem(message=message, field=field, file="environment/tools.json")
    return None


def _act(door: Door, actions: Sequence[Action], seconds: float) -> tuple[EndState, bool]:
    """The end state, and whether the sandbox is fit for another list."""
    if not actions:
        return EndState(), True
    started = 0
    reusable = False
    try:
        door.send(_Act(actions=tuple(actions)))
        while isinstance(frame := door.receive(_PROGRESS, seconds)[1], _Acting):
            started += 1
            if started > len(actions):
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
    number = max(started, 1)
    return EndState(broken=storable(f"action {number} ({actions[number - 1].name}) {cause}", 500)), reusable
