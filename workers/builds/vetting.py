"""What decides whether a reply is kept. Each function raises RejectedError, with the reason."""

from collections.abc import Callable, Sequence

from pydantic import JsonValue

from orchestrator.builds import sources
from orchestrator.builds.draft import Order
from orchestrator.builds.prompts import default_time
from orchestrator.builds.quotes import Documents
from orchestrator.builds.replies import FaultReply, RejectedError, ToolReply, WorldReply, shaped
from orchestrator.builds.tool_lists import function_name
from orchestrator.builds.views import BuiltFault, BuiltScenario, DeclaredTool
from orchestrator.errors import BadInputError, choices
from orchestrator.grading.states import UnappliableError, after, changes_of
from orchestrator.json_schemas import check_schema, misfit
from orchestrator.testsets.cases import Action, Edit, Manifest
from orchestrator.testsets.environment import ActionList
from workers.builds.workshop import Bug, Opener, Worked, Workshop
from workers.sandbox.checking import Bench


def vet_world(opener: Opener, order: Order, reply: WorldReply) -> WorldReply:
    """With its time settled. The clock always stands still, or a proof might hold only today."""
    world = reply.model_copy(update={"now": shaped({"now": reply.now or default_time(order)}, Manifest).now})
    own = [tool.name for tool in order.tools if tool.used_by == "agent"]
    if world.handoff_tool is not None and world.handoff_tool not in own:
        raise RejectedError(f"`handoff_tool` is no tool of the agent's; {choices(world.handoff_tool, own)}")
    try:
        check_schema(world.state_schema)
    except BadInputError as error:
        raise RejectedError(f"`schema`: {error}") from None
    _require_fit(world, world.state, "the state")
    if failing := Workshop(opener, world).failing():
        raise RejectedError(f"the starting world must be healthy, but these fail: {', '.join(failing)}")
    return world


def vet_tool(
    opener: Opener, world: WorldReply, tool: DeclaredTool, reply: ToolReply, bugs: Sequence[Bug]
) -> None:
    """It is also run in the states where an earlier reply had `bugs`."""
    sources.require_one_function(reply.code, function_name(tool.name), "code")
    if reply.allowed:
        sources.require_one_function(reply.allowed, sources.ALLOWED, "allowed")
    workshop = Workshop(opener, world, [tool], {tool.name: reply})
    first, second = workshop.runs(tool.name, bugs), workshop.runs(tool.name, bugs)
    if first != second:
        call = next(
            (one.call for one, other in zip(first, second, strict=False) if one != other), "`allowed`"
        )
        raise RejectedError(f"{call} did not give the same result twice; take nothing from chance")
    if tool.name == world.handoff_tool and (first[0].refused or reply.allowed):
        raise RejectedError("the hand-off's first example must succeed, and `allowed` be null")


def vet_fault(
    search: Callable[[Sequence[Edit]], Worked],
    world: WorldReply,
    documents: Documents,
    handoff: Action | None,
    fault: FaultReply,
) -> BuiltFault:
    try:
        broken = after(world.state, changes_of(fault.setup))
    except UnappliableError as error:
        raise RejectedError(f"its setup cannot be applied: {error}") from None
    _require_fit(world, broken, "the broken state")
    if fault.handoff and not documents.place_of(fault.handoff):
        raise RejectedError(f"its `handoff` quote is not in the policy, word for word: {fault.handoff!r}")
    if fault.handoff and handoff is None:
        raise RejectedError("it calls for a hand-off, and there is no tool that hands off")
    found = search(fault.setup)
    if not found.failing:
        raise RejectedError("it breaks nothing: every health check still passes")
    # Finding nothing may be a tool's bug or the search's bound. Only the policy's word makes it a hand-off.
    if found.repair is None and found.bugs:
        raise RejectedError(f"the search found no repair, and met a bug: {found.bugs[0].problem}")
    # A trial would take the crash for a refusal, and the agent would fail for it.
    if bug := next((one for one in found.bugs if after(world.state, one.setup) == broken), None):
        raise RejectedError(f"in its broken world, a tool that could not be mended has a bug: {bug.problem}")
    if found.repair is None and not fault.handoff:
        raise RejectedError(
            f"the search found no allowed calls that mend {', '.join(found.failing)}, "
            "and no line of the policy is quoted that makes it a hand-off"
        )
    if found.repair is not None and fault.handoff:
        calls = ", ".join(action.name for action in found.repair)
        raise RejectedError(f"it is marked as a hand-off, but these allowed calls repair it: {calls}")
    stated = dict(fault) | {"handoff": fault.handoff or None}
    return BuiltFault(**stated, failing=found.failing, repair=found.repair or (), skippable=found.skippable)


def prove(bench: Bench, setup: Sequence[Edit], scenario: BuiltScenario) -> None:
    """Replay its actions as a push will, twice."""
    action_list = ActionList(setup=changes_of(setup), actions=scenario.actions, examined=True)
    end = bench.run(action_list)
    if end.examination is None:
        raise RejectedError(f"in its replay, {end.broken}")
    if not end.examination.failing_before:
        raise RejectedError("in its replay, no health check fails at the start")
    if scenario.handoff and end.changes:
        raise RejectedError("in its replay, the hand-off changes the state")
    if not scenario.handoff and (failing := end.examination.failing_after):
        raise RejectedError(f"after its replay, these still fail: {', '.join(failing)}")
    if bench.run(action_list) != end:
        raise RejectedError("two replays gave different results")


def _require_fit(world: WorldReply, state: JsonValue, noun: str) -> None:
    try:
        complaint = misfit(state, world.state_schema)
    except (TimeoutError, ValueError) as error:
        raise RejectedError(f"the schema cannot be applied: {str(error) or 'it takes too long'}") from None
    if complaint:
        raise RejectedError(f"{noun} does not fit the schema {complaint}")
