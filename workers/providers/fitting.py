"""Fits a request to its model, so that no trial fails through a limit or a format that we chose."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.calls.messages import Reply, Request
from orchestrator.pipelines.outputs import unfenced
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.text import digest, dump_json
from workers.blame import CallError, Ending
from workers.interrupt import Interrupt
from workers.providers import cut_prompts, files, schemas
from workers.providers.error_responses import OutputLimitError, SchemaRefusedError
from workers.providers.provider import Call, Client
from workers.settings import ProviderSettings

_NOTHING_ELSE = "and nothing else: no code fence, and no words around it."
# Messages has no JSON mode, and rejects a schema that allows any key.
JSON_MODE = f"Reply with one JSON object {_NOTHING_ELSE}"
_BY_SCHEMA = f"Reply with JSON that fits the schema below, {_NOTHING_ELSE}"
_MOST_REMEMBERED = 10_000


class FittingProvider:
    def __init__(self, settings: ProviderSettings, client: Client) -> None:
        self._settings = settings
        self._client = client
        self._most_output: dict[str, int] = {}
        self._refused_schemas: set[str] = set()

    def complete(
        self,
        request: Request,
        settings: ModelSettings,
        *,
        max_tokens: int,
        headers: Mapping[str, str],
        interrupt: Interrupt,
    ) -> Reply:
        files.check_sendable(request)
        call = Call(request, settings, self._settings.traits(settings.name), max_tokens, headers, interrupt)
        if request.embed:
            return self._client.send(call)
        if settings.has_default_limit:
            call = replace(call, max_tokens=min(max_tokens, self._most_output.get(settings.name, max_tokens)))
        reply = self._send(self._with_format(call), request)
        cut_prompts.check(request, reply, call.traits, self._settings.base_url)
        if settings.thinking == "disabled" and self._settings.wire != "messages":
            _require_no_thinking(reply, call)
        return reply

    def close(self) -> None:
        self._client.close()

    def _send(self, call: Call, asked: Request) -> Reply:
        """A server that refuses a request bills nothing, so a mended one can follow at once."""
        while True:
            try:
                reply = self._client.send(call)
            except OutputLimitError as error:
                if not (call.settings.has_default_limit and error.lower_limit) or error.billed:
                    raise
                if error.is_ceiling:
                    self._most_output[call.settings.name] = error.lower_limit
                call = replace(call, max_tokens=error.lower_limit)
            except SchemaRefusedError as error:
                if call.request.output_schema is None or error.billed:
                    raise
                reply = self._send(_in_the_prompt(replace(call, request=asked)), asked)
                # Only now is it sure that the server objected to this schema, and not to a tool's.
                if len(self._refused_schemas) < _MOST_REMEMBERED:
                    self._refused_schemas.add(digest([call.settings.name, asked.output_schema]))
                return reply
            else:
                return _without_fence(reply) if call.instruction else reply

    def _with_format(self, call: Call) -> Call:
        schema, on_messages = call.request.output_schema, self._settings.wire == "messages"
        if schema is None:
            return (
                replace(call, instruction=JSON_MODE)
                if call.request.options.json_mode and on_messages
                else call
            )
        subset = call.traits.schemas
        if subset == "none" or digest([call.settings.name, schema]) in self._refused_schemas:
            return _in_the_prompt(call)
        if subset == "anthropic" or on_messages:
            sendable = schemas.for_anthropic(schema)
            request = call.request.model_copy(update={"output_schema": sendable})
            return _in_the_prompt(call) if sendable is None else replace(call, request=request)
        return call if subset == "any" or schemas.openai_takes(schema) else _in_the_prompt(call)


def _in_the_prompt(call: Call) -> Call:
    request, named = call.request, call.request.options.output
    lines = (_BY_SCHEMA, named.description if named else None, dump_json(request.output_schema))
    without = request.model_copy(update={"output_schema": None})
    return replace(call, request=without, instruction="\n".join(filter(None, lines)))


def _without_fence(reply: Reply) -> Reply:
    """A program that asked its API for JSON parses the reply as it is."""
    text = reply.message.content
    if not text.lstrip().startswith("```"):
        return reply
    return reply.model_copy(update={"message": reply.message.model_copy(update={"content": unfenced(text)})})


def _require_no_thinking(reply: Reply, call: Call) -> None:
    """A program's limit was not written for the thinking that it turned off, and that this API cannot."""
    # Some hosts neither show nor count a model's reasoning.
    wrote_nothing = reply.stop == "length" and not (reply.message.content.strip() or reply.message.tool_calls)
    may_reason = call.traits.reasons and call.settings.reasoning_effort != "none"
    if reply.cut_after_reasoning or (wrote_nothing and may_reason):
        cause = (
            "the program disabled thinking, which this model's API cannot do, and thinking used up its limit"
        )
        raise CallError(Ending.REJECTED, f"{cause}; give the step a lower reasoning_effort", billed=True)
