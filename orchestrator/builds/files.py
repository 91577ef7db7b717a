"""A draft as the files of an ordinary test set."""

import io
import json
from collections.abc import Mapping, Sequence

from ruamel.yaml import YAML

from orchestrator.builds import notes, sources
from orchestrator.builds.combining import difficulty_of
from orchestrator.builds.draft import Draft, Order
from orchestrator.builds.replies import ToolReply, WorldReply
from orchestrator.builds.views import BuiltScenario, DeclaredTool
from orchestrator.testsets.cases import Party

ALLOWED_FILE = "build/allowed.py"

_STEMS: dict[Party, str] = {"agent": "tools", "customer": "customer_tools"}


def files_of(order: Order, draft: Draft) -> dict[str, str]:
    """Nothing until there is a world, and no cases until a scenario is released."""
    if (world := draft.world) is None:
        return {}
    report = draft.report()
    files = {
        "test-set.yaml": _manifest(order, draft, world),
        "environment/policy.md": "\n\n".join(policy.text.strip() for policy in order.spec.policies) + "\n",
        **working_copy(world, order.tools, {name: tool.reply for name, tool in draft.tools.items()}),
        "build/schema.json": _pretty(world.state_schema),
        "build/assumptions.md": notes.assumptions(report),
        "build/dropped.md": notes.dropped(report),
        # Without the time that it took, so that the same replies give the same version.
        "build/report.json": _pretty(report.model_dump(mode="json", exclude={"search_seconds"})),
    }
    if draft.released:
        files["cases.jsonl"] = "".join(_case(draft, scenario) + "\n" for scenario in draft.released)
    return files


def working_copy(
    world: WorldReply, declared: Sequence[DeclaredTool], written: Mapping[str, ToolReply]
) -> dict[str, str]:
    """The state and the code, with those of the tools that have been written."""
    tools = [tool for tool in declared if tool.name in written]
    files = {
        "environment/state.json": _pretty(world.state),
        "environment/shared.py": world.shared,
        "environment/health.py": world.health,
        ALLOWED_FILE: sources.allowed_module(
            (tool.name, code) for tool in tools if (code := written[tool.name].allowed)
        ),
    }
    for party, stem in _STEMS.items():
        if own := [tool for tool in tools if tool.used_by == party]:
            functions = ((tool.name, written[tool.name].code) for tool in own)
            files[f"environment/{stem}.py"] = sources.tools_module(f"The {party}'s tools.", functions)
            files[f"environment/{stem}.json"] = _pretty([one.model_dump(exclude={"used_by"}) for one in own])
    return files


def _manifest(order: Order, draft: Draft, world: WorldReply) -> str:
    policies = ", ".join(policy.name for policy in order.spec.policies)
    manifest: dict[str, object] = {
        "name": order.spec.name,
        "description": f"Model-written by {order.spec.model.model}, from {policies}.",
        "now": world.now,
    }
    if draft.handoff:
        manifest["environment"] = {"ends_conversation": [draft.handoff.name]}
    text = io.StringIO()
    YAML().dump(manifest, text)
    return text.getvalue()


def _case(draft: Draft, scenario: BuiltScenario) -> str:
    outcome = "handoff" if scenario.handoff else "healthy"
    case = {
        "id": scenario.id,
        "customer": draft.stories[scenario.id],
        "setup": [edit.model_dump() for edit in draft.setup_of(scenario)],
        "expected": {outcome: True, "actions": [action.model_dump() for action in scenario.actions]},
        "tags": [
            "handoff" if scenario.handoff else difficulty_of(scenario),
            f"faults:{len(scenario.faults)}",
            *(f"fault:{name}" for name in scenario.faults),
        ],
        "origin": "synthetic",
    }
    return json.dumps(case, ensure_ascii=False)


def _pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
