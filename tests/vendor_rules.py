"""What Anthropic and OpenAI refuse, each rule with its source. The model server applies them to each call.

They are written from the vendors' pages and from users' reports, and share nothing with the product's table
of models. A name that is not listed here, such as `m`, is refused nothing.
"""

import hashlib
import json
import re

# Anthropic, "Structured outputs schema rules".
_CLAUDE_LACKS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("maxItems", "uniqueItems", "contains", "oneOf", "not", "patternProperties"),
)
# OpenAI, "Structured model outputs", under "Supported schemas".
_STRICT_LACKS = ("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "uniqueItems")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")

# Each vendor's page of models. The first pattern that is found counts.
_MOST_OUTPUT = {
    r"claude-3-haiku|gpt-3\.5|gpt-4-turbo": 4096,
    r"claude-3-5": 8192,
    r"claude-opus-4-(0|1|2025)": 32_000,
    r"claude-(3-7|sonnet-4-(0|5|2025)|haiku-4-5|opus-4-5)": 64_000,
    r"gpt-4o": 16_384,
    r"gpt-4\.1": 32_768,
    r"^o[134]": 100_000,
    r"claude-|gpt-[56]": 128_000,
}


def refusal(wire, model, body):
    """The message of the vendor's HTTP 400, or None."""
    model = model if isinstance(model, str) else ""
    if wire == "anthropic" and "claude-" in model:
        return next(_claude(model, body), None)
    if wire != "anthropic" and re.match(r"gpt-[3-6]|o[134]\b", model):
        return next(_openai(wire, model, body), None)
    return None


def signature(model, body, thinking, turns=None):
    """Anthropic, "Preserved thinking": from Fable 5.1 on, it covers all that came before."""
    if not re.search(r"claude-((fable|mythos)-5-[12]|(opus|sonnet|haiku)-5-[56])", model or ""):
        return f"signed:{thinking}"
    turns = body["messages"] if turns is None else turns
    prefix = [_blocks(body.get("system") or []), _unmarked(body.get("tools", []))]
    prefix += [[turn["role"], _blocks(turn["content"])] for turn in turns]
    return f"signed:{thinking}:{hashlib.sha256(json.dumps(prefix).encode()).hexdigest()}"


def _claude(model, body):
    if body["max_tokens"] > (most := _most_output(model)):
        yield f"max_tokens: {body['max_tokens']} > {most}, which is the maximum allowed for {model}"
    yield from _claude_settings(model, body)
    yield from _claude_turns(model, body)
    schemas = [tool["input_schema"] for tool in body.get("tools", ()) if tool.get("strict")]
    if wanted := body.get("output_config", {}).get("format"):
        schemas.append(wanted["schema"])
    # The same page lists the models that have structured outputs.
    if schemas and re.search(r"claude-(3|(sonnet|opus)-4-(0|2025))", model):
        yield f"{model} does not support structured outputs"
    for schema in schemas:
        yield from (f"output_config.format.schema: {fault}" for fault in _claude_schema(schema))


def _claude_settings(model, body):
    """Anthropic's migration guides for Opus 5.5, Sonnet 5.5 and Fable 5, and "Turn off thinking"."""
    thinking = body.get("thinking", {}).get("type")
    is_recent = re.search(r"opus-4-[78]|claude-[a-z]+-5", model)
    always_thinks = re.search(r"fable|mythos|(opus|sonnet)-5-[56]", model)
    for name in ("temperature", "top_p"):
        if is_recent and body.get(name, 1) != 1:
            yield f"`{name}` is deprecated for this model."
    takes = {
        None: True,
        "enabled": not is_recent,
        "adaptive": is_recent or "-4-6" in model,
        "disabled": not always_thinks,
        "between_tools": re.search(r"sonnet-5-[56]", model),
    }
    if not takes[thinking]:
        yield f'"thinking.type.{thinking}" is not supported for this model.'
    if "effort" in body.get("output_config", {}) and re.search(r"claude-3|(haiku|sonnet)-4-5", model):
        yield "This model does not support the effort parameter."
    is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    if is_forced and re.search(r"(fable|mythos)-5-[12]|(opus|sonnet)-5-[56]", model):
        yield 'tool_choice: type "tool" and "any" are not supported for this model.'


def _claude_turns(model, body):
    turns = body["messages"]
    for at, turn in enumerate(turns):
        blocks = _blocks(turn["content"])
        # Anthropic, "Mid-conversation system messages".
        if turn["role"] == "system":
            if not re.search(r"opus-(4-8|5)|fable|mythos|(sonnet|haiku)-5-[56]", model):
                yield "role 'system' is not supported on this model"
            if not at or turns[at - 1]["role"] != "user":
                yield f"messages.{at}: role 'system' must follow a 'user' message"
        if blocks and blocks[-1]["type"] == "thinking":
            yield f"messages.{at}: The final block in an assistant message cannot be `thinking`."
        for block in blocks:
            if block["type"] != "thinking":
                continue
            if block["signature"] != signature(model, body, block["thinking"], turns[:at]):
                yield (
                    f"messages.{at}.content.0: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )


def _claude_schema(schema):
    parts = list(_parts(schema))
    for part in parts:
        yield from (f"property '{name}' is not supported" for name in _CLAUDE_LACKS if name in part)
        if "object" in _types(part) and part.get("additionalProperties") is not False:
            yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
        if part.get("minItems", 0) > 1:
            yield "'minItems' values other than 0 or 1 are not supported"
        if "anyOf" in part and part.keys() & {"type", "properties"}:
            yield "'anyOf' cannot stand beside other keywords"
        if part.get("format", "uri") not in (*_FORMATS, "uri") or _LOOKAROUND.search(part.get("pattern", "")):
            yield "this format or pattern is not supported"
    definitions = {f"#/$defs/{name}": each for name, each in schema.get("$defs", {}).items()}
    for reference, definition in (definitions | {"#": schema}).items():
        if any(part.get("$ref") == reference for part in _parts(definition)):
            yield "Circular reference detected in schema definitions"
    if sum(len(part.get("properties", {}).keys() - set(part.get("required", ()))) for part in parts) > 24:
        yield "Schemas contains too many optional parameters (limit: 24)"
    if sum("anyOf" in part or isinstance(part.get("type"), list) for part in parts) > 16:
        yield "Schemas contains too many parameters with union types (limit: 16)"


def _openai(wire, model, body):
    is_chat = wire == "openai"
    effort = body.get("reasoning_effort") if is_chat else body.get("reasoning", {}).get("effort")
    limit = body.get("max_completion_tokens") or body.get("max_output_tokens") or body.get("max_tokens") or 0
    reasons = re.match(r"gpt-[56]|o\d", model)
    # OpenAI, "Using GPT-6"; BerriAI/litellm, pull request 34569; openai/openai-openapi, issue 541.
    thinks = effort != "none" and (effort or re.match(r"gpt-(5\.6|6)", model))
    if is_chat and body.get("tools") and thinks and re.match(r"gpt-(5\.[4-6]|6)", model):
        yield (
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    # OpenAI's API reference, for each of these parameters.
    if is_chat and re.search(r"-pro|-codex", model):
        yield "This model is only supported in v1/responses and not in v1/chat/completions."
    if reasons and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if limit > (most := _most_output(model) or limit):
        yield f"max_tokens is too large: {limit}. This model supports at most {most} completion tokens."
    if not is_chat and 0 < limit < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
    yield from (f"Unknown parameter: '{name}'." for name in ("seed", "stop") if name in body and not is_chat)
    if "stop" in body and re.match(r"gpt-[56]|o3$|o4", model):
        yield "Unsupported parameter: 'stop' is not supported with this model."
    if not reasons and effort:
        yield "Unsupported parameter: 'reasoning.effort' is not supported with this model."
    if not reasons and body.get("include"):
        yield "Encrypted content is not supported with this model."
    # OpenAI, "Using GPT-6", and the guides to GPT-5.1 and later.
    if effort == "none" and re.match(r"gpt-6.*astra|gpt-6\.\d-sol|gpt-5(-|$)|o\d", model):
        yield "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
    samples = not reasons or effort == "none" or (effort is None and re.match(r"gpt-5\.[1-4]", model))
    for name in ("temperature", "top_p"):
        if not samples and body.get(name, 1) != 1:
            yield f"Unsupported parameter: '{name}' is not supported with this model."
    wanted = (
        body.get("response_format", {}).get("json_schema") if is_chat else body.get("text", {}).get("format")
    )
    if wanted and "schema" in wanted:
        faults = _openai_schema(wanted["schema"], wanted.get("strict"))
        yield from (f"Invalid schema for response_format '{wanted['name']}': {fault}" for fault in faults)


def _openai_schema(schema, strict):
    if schema.get("type") != "object":
        yield "schema must be a JSON Schema of 'type: \"object\"'."
    for part in _parts(schema) if strict else ():
        yield from (f"'{name}' is not permitted." for name in _STRICT_LACKS if name in part)
        if "object" in _types(part) and part.get("additionalProperties") is not False:
            yield "'additionalProperties' is required to be supplied and to be false."
        if part.get("properties", {}).keys() - set(part.get("required", ())):
            yield "'required' must include every key in properties."
        if part.get("format", "date") not in _FORMATS or _LOOKAROUND.search(part.get("pattern", "")):
            yield "this format or pattern is not supported."


def _most_output(model):
    return next((most for pattern, most in _MOST_OUTPUT.items() if re.search(pattern, model)), None)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else _unmarked(content)


def _unmarked(blocks):
    return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]


def _types(part):
    return part["type"] if isinstance(part.get("type"), list) else [part.get("type")]


def _parts(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    named = [each for key in ("properties", "$defs", "definitions") for each in schema.get(key, {}).values()]
    listed = [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
    for child in (*named, *listed, schema.get("items")):
        yield from _parts(child)
