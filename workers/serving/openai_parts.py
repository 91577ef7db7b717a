"""What Chat Completions and Responses spell alike."""

from typing import Any

from orchestrator.calls.messages import SchemaOptions, Tool
from workers.serving.exchange import Document
from workers.serving.fields import Fields

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def shared_settings(body: Fields) -> Document:
    body.skip("user", "metadata", "store", "safety_identifier")
    body.skip("prompt_cache_key", "prompt_cache_retention")
    body.only("service_tier", "auto", "default")
    body.only("top_logprobs", 0)
    return {name: body.raw(name) for name in ("temperature", "top_p", "parallel_tool_calls")}


def require_role(message: Fields, role: str) -> None:
    """OpenAI still takes the older role `function`."""
    if role == "function":
        message.unknown("role", role)
    if role not in ROLES:
        message.malformed("role", f"{role[:100]!r} is not a role")


def require_function(tool: Fields) -> None:
    if (kind := tool.need("type", str)) != "function":
        tool.refuse("type", f"only function tools can be carried by the gateway, not {kind[:100]!r}")


def function(fields: Fields) -> Tool:
    return Tool(
        name=fields.need("name", str),
        description=fields.get("description", str) or "",
        parameters=fields.get("parameters", dict) or {"type": "object", "properties": {}},
        strict=fields.get("strict", bool) or None,
    )


def plain_choice(body: Fields) -> Document:
    choice = body.only("tool_choice", "auto", "none", "required")
    return {"tool_choice": None if choice == "auto" else choice}


def named_schema(fields: Fields) -> tuple[dict[str, Any], Document]:
    options = SchemaOptions(
        name=fields.get("name", str) or "output",
        description=fields.get("description", str),
        strict=fields.get("strict", bool) or False,
    )
    return fields.need("schema", dict), {"output": options}
