"""What each family of models needs and lacks, by the model's name.

A row holds from its version on, so a model that is newer than the table behaves like its family's newest.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

Version = tuple[float, float]
Thinking = Literal["budget", "adaptive", "disabled", "between_tools"]


@dataclass(frozen=True)
class Traits:
    """The defaults are those of a model that we know nothing about, to which anything may be sent."""

    vendor: Literal["anthropic", "openai"] | None = None
    api: Literal["chat", "responses"] | None = None
    """The one of OpenAI's two APIs that it needs, on any host."""
    reasons: bool | None = None
    """Whether it can reason before it answers, which takes a large output limit."""
    most_output: int | None = None
    tokens_past_limit: int | None = None
    """The most output tokens that it bills beyond its output limit."""
    lacks: tuple[str, ...] = ()
    """The settings that it refuses."""
    sampling: Literal["any", "either", "without_effort", "at_no_effort", "never"] = "any"
    """When it takes `temperature` and `top_p`: one but not both, unless an effort is asked for, or only
    at the effort `none`."""
    lacks_efforts: tuple[str, ...] = ()
    thinking: tuple[Thinking, ...] = ("budget", "adaptive", "disabled")
    """The forms of Anthropic's `thinking` that it takes."""
    binds_thinking: bool = False
    """It refuses a thinking block if anything before the block has changed."""
    takes_forced_tool: bool = True
    """Whether `tool_choice` may require a tool."""
    schemas: Literal["any", "anthropic", "openai", "openai_tuned", "none"] = "any"
    """Whose subset of JSON Schema its structured output takes."""


_UNKNOWN = Traits()
_NEWEST: Version = (math.inf, 0)

_CLAUDE_3 = Traits(
    vendor="anthropic",
    reasons=False,
    most_output=4096,
    tokens_past_limit=0,
    lacks=("reasoning_effort",),
    thinking=("disabled",),
    schemas="none",
)
_CLAUDE_3_7 = replace(_CLAUDE_3, reasons=True, most_output=64_000, thinking=("budget", "disabled"))
_CLAUDE_4_5 = replace(_CLAUDE_3_7, sampling="either", schemas="anthropic")
_CLAUDE_4_6 = replace(_CLAUDE_4_5, most_output=128_000, lacks=(), thinking=("budget", "adaptive", "disabled"))
_CLAUDE_4_7 = replace(_CLAUDE_4_6, sampling="never", thinking=("adaptive", "disabled"))
_CLAUDE_5_5 = replace(_CLAUDE_4_7, thinking=("adaptive",), binds_thinking=True, takes_forced_tool=False)

_GPT_3 = Traits(
    vendor="openai",
    api="chat",
    reasons=False,
    most_output=4096,
    tokens_past_limit=0,
    lacks=("reasoning_effort",),
    schemas="none",
)
_GPT_4O = replace(_GPT_3, api=None, most_output=16_384, schemas="openai")
_O1 = replace(
    _GPT_4O, reasons=True, most_output=100_000, lacks=(), sampling="never", lacks_efforts=("none", "minimal")
)
_GPT_5 = replace(_O1, most_output=128_000, lacks=("stop",), lacks_efforts=("none",))
_GPT_5_1 = replace(_GPT_5, sampling="without_effort", lacks_efforts=("minimal",))
_GPT_5_5 = replace(_GPT_5_1, sampling="at_no_effort")
# From here on, Chat Completions refuses tools.
_GPT_5_6 = replace(_GPT_5_5, api="responses")
_GPT_6 = replace(_GPT_5_6, sampling="never", lacks_efforts=("none", "minimal"))

# xAI's limit is on the visible reply alone. It states none for reasoning, so this is an allowance.
_GROK = Traits(reasons=True, tokens_past_limit=64_000)

_FAMILIES: list[tuple[str, dict[Version, Traits]]] = [
    # What open weights take and bill depends on their host. Their names may say whose replies they learnt.
    (r"gpt-oss|qwq|qwen-?3|deepseek|glm|kimi|minimax|magistral|nemotron", {(0, 0): Traits(reasons=True)}),
    (r"qwen|llama|gemma|mistral|distill|gguf", {(0, 0): _UNKNOWN}),
    (
        r"claude.*haiku",
        {
            (0, 0): _CLAUDE_3,
            (3, 5): replace(_CLAUDE_3, most_output=8192),
            (4, 5): _CLAUDE_4_5,
            (5, 0): replace(_CLAUDE_5_5, thinking=("adaptive", "disabled"), takes_forced_tool=True),
        },
    ),
    (
        r"claude.*sonnet",
        {
            (0, 0): _CLAUDE_3,
            (3, 5): replace(_CLAUDE_3, most_output=8192),
            (3, 7): _CLAUDE_3_7,
            (4, 5): _CLAUDE_4_5,
            (4, 6): _CLAUDE_4_6,
            (5, 0): _CLAUDE_4_7,
            (5, 5): replace(_CLAUDE_5_5, thinking=("adaptive", "between_tools")),
        },
    ),
    (
        r"claude.*opus",
        {
            (0, 0): _CLAUDE_3,
            (4, 0): replace(_CLAUDE_3_7, most_output=32_000),
            (4, 1): replace(_CLAUDE_3_7, most_output=32_000, sampling="either"),
            (4, 5): replace(_CLAUDE_4_5, lacks=()),
            (4, 6): _CLAUDE_4_6,
            (4, 7): _CLAUDE_4_7,
            (5, 5): _CLAUDE_5_5,
        },
    ),
    (
        r"claude-(fable|mythos|[a-z]+-\d|v?\d)",
        {
            (0, 0): _CLAUDE_3,
            (5, 0): replace(_CLAUDE_5_5, binds_thinking=False, takes_forced_tool=True),
            (5, 1): _CLAUDE_5_5,
        },
    ),
    (r"gpt-4o.*-(audio|search)|gpt-5-search", {(0, 0): replace(_GPT_4O, api="chat")}),
    (r"chatgpt-4o|gpt-([\d.-]+-)?chat", {(0, 0): replace(_GPT_4O, reasons=None, lacks=())}),
    (r"gpt-4o-2024-05-13", {(0, 0): _GPT_3}),
    (r"gpt-4o", {(0, 0): _GPT_4O}),
    (r"gpt-[5-9].*-(pro|codex)\b", {(0, 0): replace(_GPT_5, api="responses", lacks_efforts=())}),
    (r"gpt-[\d.-]+-(luna|terra)", {(0, 0): _GPT_5_6}),
    (r"gpt-[\d.-]+-sol", {(0, 0): _GPT_5_6, (6, 1): _GPT_6}),
    (
        r"gpt-(\d|daybreak|rosalind)",
        {
            (0, 0): _UNKNOWN,
            (3, 5): _GPT_3,
            (4, 0): replace(_GPT_3, most_output=8192),
            (4, 1): replace(_GPT_4O, most_output=32_768),
            (5, 0): _GPT_5,
            (5, 1): _GPT_5_1,
            (5, 5): _GPT_5_5,
            (5, 6): _GPT_5_6,
            (6, 0): _GPT_6,
        },
    ),
    (r"(^|[/.:])o1-(mini|preview)", {(0, 0): replace(_O1, api="chat", most_output=32_768, schemas="none")}),
    (r"(^|[/.:])o\d-(pro|.*deep-research)", {(0, 0): replace(_O1, api="responses")}),
    (r"(^|[/.:])(o1|o3-mini)\b", {(0, 0): _O1}),
    (r"(^|[/.:])o[3-9]\b", {(0, 0): replace(_O1, lacks=("stop",))}),
    (r"grok.*non-reasoning|grok-2|grok-3(?!-mini)", {(0, 0): Traits(reasons=False, tokens_past_limit=0)}),
    (r"grok-", {(0, 0): _GROK}),
    (
        r"gemini-",
        {
            (0, 0): Traits(reasons=False, most_output=8192, tokens_past_limit=0),
            (2, 5): Traits(reasons=True, most_output=65_536, tokens_past_limit=0),
        },
    ),
    (r"text-embedding-", {(0, 0): Traits(tokens_past_limit=0)}),
]
"""The first family whose pattern is in the name counts."""

# As in claude-3-7-sonnet, claude-sonnet-4.5, gpt-5-6-sol and Azure's gpt-35-turbo, but not a date.
_VERSION = re.compile(
    r"(?:claude|gpt|gemini)-(?:[a-z]+-)?v?([12]\d|\d)(?:[.-]?(\d\d?)(?![\da-z]))?(?![\da-z])"
)


@lru_cache(maxsize=1024)
def traits_of(name: str) -> Traits:
    """Look a model up by its name, with any prefix or suffix that a cloud or a proxy gives it."""
    name = name.lower().replace("_", "-")
    if name.startswith("ft:"):
        base = traits_of(name.split(":")[1])
        return replace(base, schemas="openai_tuned") if base.schemas == "openai" else base
    rows = next((rows for pattern, rows in _FAMILIES if re.search(pattern, name)), None)
    if rows is None:
        return _UNKNOWN
    found = _VERSION.search(name)
    version = (int(found[1]), int(found[2] or 0)) if found else _NEWEST
    return rows[max(since for since in rows if since <= version)]
