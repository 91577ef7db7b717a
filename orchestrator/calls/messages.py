"""A model request and its reply, in one form for every provider."""

from typing import Final, Literal

from pydantic import Field, JsonValue

from orchestrator.shapes import Value

MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]
PDF: Final = "application/pdf"


def _unset(value: object) -> bool:
    """What only a team's program gives is left out of stored and hashed forms until it does."""
    return value is None


class ToolCall(Value):
    id: str
    name: str
    arguments: str
    """As the model wrote them, so possibly not JSON."""


class Attachment(Value):
    name: str
    media_type: MediaType
    hash: str
    """The SHA-256 of its bytes, under which they are stored."""
    tokens: int
    """The most that a provider can count for it."""
    plain_tokens: int | None = None
    """The same, but for the cheap models that count many times the tokens for an image."""
    detail: str | None = Field(default=None, exclude_if=_unset)
    """How closely an OpenAI model is to look at an image."""
    data: bytes = Field(default=b"", exclude=True, repr=False)
    """Filled in by the worker. It never enters a sandbox or the journal."""


class Message(Value):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    attachments: tuple[Attachment, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    name: str | None = Field(default=None, exclude_if=_unset)
    """Who is speaking. Only Chat Completions has a place for it."""
    native: dict[str, JsonValue] | None = None
    """What a provider needs back unchanged, such as thinking blocks, under the name of its kind."""


class Tool(Value):
    name: str
    description: str = ""
    parameters: dict[str, JsonValue]
    strict: bool | None = Field(default=None, exclude_if=_unset)


class SchemaOptions(Value):
    name: str = "output"
    description: str | None = None
    strict: bool | None = None
    """Left out, it is strict if strict mode can take the schema."""


class Options(Value):
    """What a team's own program may ask beyond a pipeline's steps."""

    tool_choice: Literal["required", "none"] | None = None
    forced_tool: str | None = None
    json_mode: bool = False
    """Any JSON object, with no schema."""
    output: SchemaOptions | None = None
    vectors: bool = False
    """With `embed`, the reply's text lists the vectors themselves: little-endian float32, in base64."""
    dimensions: int | None = None


class Request(Value):
    messages: tuple[Message, ...] = Field(min_length=1)
    tools: tuple[Tool, ...] = ()
    output_schema: dict[str, JsonValue] | None = None
    embed: bool = False
    """Embed each message. The reply's text is a JSON list: the cosine of the first with each of the rest."""
    options: Options = Field(default=Options(), exclude_if=lambda options: options == Options())


class Usage(Value):
    """Token counts that do not overlap: `input` leaves out the cached ones, `output` includes reasoning."""

    input: int = Field(default=0, ge=0)
    output: int = Field(default=0, ge=0)
    cache_read: int = Field(default=0, ge=0)
    cache_write: int = Field(default=0, ge=0)
    cache_write_1h: int = Field(default=0, ge=0)

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h


Stop = Literal["end", "tool_calls", "pause", "length", "refusal", "context", "invalid"]
"""Why the model stopped: `length` is the output limit, `context` the window, `invalid` a broken schema."""


class Reply(Value):
    message: Message
    stop: Stop = "end"
    usage: Usage | None = None
    """None when the server reported none."""
    served_model: str | None = None
    fingerprint: str | None = None
    cut_after_reasoning: bool = Field(default=False, exclude=True)
    """The output limit ended it, and the server showed or counted reasoning. It is not stored."""
