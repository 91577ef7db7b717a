"""Which wire format a path speaks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from urllib.parse import unquote

from pydantic import ValidationError

from orchestrator.calls.messages import Request
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.text import load_json
from workers.serving import anthropic_messages, chat_completions, embeddings, exchange, responses
from workers.serving.exchange import Incoming, MalformedError, Served, UnservedPathError, UntranslatableError
from workers.serving.fields import Fields

_READERS: dict[str, Callable[[Fields, str], Incoming]] = {
    "chat/completions": chat_completions.read,
    "responses": responses.read,
    "embeddings": embeddings.read,
    "v1/messages": anthropic_messages.read,
}
_PATH = re.compile(rf"(?:/deployments/([^/]+))?/({'|'.join(_READERS)})/?$")
_LONGEST_PATH = 2000
# A vendor may have more choices, or allow longer lists, than our settings do.
_MAY_BE_OUR_LIMIT = ("literal_error", "value_error", "too_long", "string_too_long", "string_too_short")
# These only open a field that is judged in the body, or change how a stream is cut up.
_HARMLESS_BETAS = (
    "structured-outputs-",
    "prompt-caching-",
    "extended-cache-ttl-",
    "effort-",
    "fine-grained-tool-",
)


def parse(path: str, headers: Mapping[str, str], body: bytes) -> Incoming:
    """Raises UntranslatableError, which names the first thing that cannot be carried."""
    path = path.partition("?")[0][:_LONGEST_PATH]
    route = _PATH.search(path)
    if route is None:
        served = ", ".join(f"/{name}" for name in _READERS)
        raise UnservedPathError(f"the gateway does not serve {path[:200]!r}; it serves {served}")
    _check_headers({name.lower(): value for name, value in headers.items()})
    try:
        document = load_json(body)
    except ValueError as error:
        raise MalformedError(f"the body is not JSON: {error}") from None
    try:
        with Fields(document) as fields:
            named = fields.get("model", str)
            model = unquote(route[1]) if route[1] else named or fields.malformed("model", "is required")
            incoming = _READERS[route[2]](fields, model)
        given = {name: value for name, value in incoming.settings.items() if value is not None}
        checked = ModelSettings.model_validate({"model": "any/model"} | given)
    except ValidationError as error:
        first = error.errors()[0]
        kind = UntranslatableError if first["type"] in _MAY_BE_OUR_LIMIT else MalformedError
        raise kind(f"{first['loc'][0] if first['loc'] else 'settings'}: {first['msg']}") from None
    except RecursionError:
        raise MalformedError("the body is nested too deeply") from None
    _check_choice(incoming.request)
    return replace(incoming, settings={name: getattr(checked, name) for name in given})


def refusal(path: str, status: int, message: str) -> Served:
    """An error in the path's own format. A status that the SDKs would retry becomes 400."""
    if status in (408, 409, 429) or not 400 <= status < 500:
        status = 400
    is_anthropic = "/v1/messages" in path.partition("?")[0]
    return (exchange.anthropic_error if is_anthropic else exchange.openai_error)(status, message)


def _check_headers(headers: Mapping[str, str]) -> None:
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise UntranslatableError("Content-Encoding: the gateway takes no compressed body")
    for beta in map(str.strip, headers.get("anthropic-beta", "").split(",")):
        if beta and not beta.startswith(_HARMLESS_BETAS):
            raise UntranslatableError(f"anthropic-beta: {beta[:100]!r} cannot be carried by the gateway")


def _check_choice(request: Request) -> None:
    forced, names = request.options.forced_tool, {tool.name for tool in request.tools}
    if forced is not None and forced not in names:
        raise MalformedError(f"tool_choice: {forced[:100]!r} is not among the tools")
    if request.options.tool_choice == "required" and not names:
        raise MalformedError("tool_choice: a tool is required, but none is given")
