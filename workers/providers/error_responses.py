"""What a provider's error means. The wording is shared, since proxies pass one vendor's on as another's."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from orchestrator.calls.messages import Message, Reply, Stop, Usage
from orchestrator.text import load_json
from workers.blame import RULES, CallError, Ending, ending_of_status
from workers.providers import overflows
from workers.providers.finish_reasons import UnknownEndingError
from workers.providers.redaction import Redactor

# For an error that arrives inside a 200.
_STATUS_OF = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "invalid_prompt": 400,
    "data_residency_mismatch": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_QUOTA_CODES = {
    *("insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active"),
    *("enforced_spend_limit_reached", "exceeded_current_quota_error", "budget_exceeded"),
}
_REFUSAL_CODES = {
    *("content_filter", "content_policy_violation", "image_content_policy_violation"),
    *("bio_policy", "cyber_policy", "misalignment_policy_violation", "data_inspection_failed"),
}
# Groq's, for what the model wrote and the server could not parse.
_INVALID_CODES = {"tool_use_failed", "json_validate_failed", "output_parse_failed"}

# These stop a job, so they count only at the start: further on, a server may be quoting the request.
_QUOTA = re.compile(r"your credit balance is too low|you have reached your specified [\w ]*usage limits")
_BAD_KEY = re.compile(r"(incorrect|invalid) api key|api key not valid")
_UNKNOWN_MODEL = re.compile(
    r"invalid model|model not exist|\S+ is not a valid model"
    r"|the provided model identifier is invalid|invocation of model id \S+ with on-demand"
)

_WORKSPACE = re.compile(
    r"(missing |the |an? )?`?anthropic-workspace-id|this api key .{0,200}anthropic-workspace-id"
)

# Servers answer these with a 429 or a 500, though no wait can help.
_NEVER_TAKEN = re.compile(
    r"request too large|extra usage is required|\w+ input is not supported|\w+ param requires --jinja"
    r"|input .{0,30}is too large to process|model requires more system memory|(?s:.)*jinja exception"
    r"|conversation roles must alternate"
)
# The calls in flight share llama.cpp's window, so this may pass, and is no outage.
_CROWDED = re.compile(r"context size has been exceeded")
_REFUSAL = re.compile(r"content (filtering|management) policy|(prompt|input) was flagged|content exists risk")
_LIMIT_REACHED = re.compile(r"max_tokens or model output limit was reached|max completion tokens reached")
_UNPARSED = re.compile(
    r"failed to parse (tool call|input at pos)|error parsing tool call|model produced invalid content"
    r"|model produced output that does not match"
)
_ABOUT_A_SCHEMA = re.compile(
    r"response_format|output_config\.format|output_format|text\.format|json.schema|compiled grammar"
    r"|schema (is too|contains too)|structured outputs?"
)


class OutputLimitError(CallError):
    """The server refused the request for its output limit."""

    def __init__(self, message: str, lower_limit: int, *, billed: bool, is_ceiling: bool = False) -> None:
        super().__init__(Ending.REJECTED, message, billed=billed)
        self.lower_limit = lower_limit
        """The next one to try, or 0 if none is worth trying."""
        self.is_ceiling = is_ceiling
        """The server takes none higher for this model, whatever the prompt."""


class SchemaRefusedError(CallError):
    """The server refused the request for its output schema."""


def document_of(response: httpx2.Response) -> Any:
    """The body as JSON, or None."""
    try:
        return load_json(response.content)
    except ValueError:
        return None


def read_reply(
    response: httpx2.Response,
    document: Any,
    redactor: Redactor,
    max_tokens: int,
    reply_of: Callable[[Any], Reply],
    usage_of: Callable[[object], Usage | None],
) -> Reply:
    """Return what the model did, which may be to refuse or to overflow. Raise CallError for anything else."""
    if not response.is_success:
        return _reply_or_raise(response, _error_in(document), redactor, max_tokens, Usage())
    body = document if isinstance(document, dict) else {}
    choices = body.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    if holder := next((each for each in (body, choice) if each.get("error")), None):
        counted = usage_of(body.get("usage"))
        began = choices or body.get("usage") or body.get("started")
        usage = counted if counted and counted.prompt else None if began else Usage()
        return _reply_or_raise(
            response, _error_in(holder), redactor, max_tokens, usage, answered=bool(choices)
        )
    try:
        return reply_of(redactor.document(document))
    except UnknownEndingError as error:
        text = f"HTTP {response.status_code}, but the reply has {error}: {response.text}"
    except (ValueError, RecursionError):
        text = f"HTTP {response.status_code}, but not a model's reply: {response.text}"
    # What is not even JSON is half a reply, or the page of something that stands before the provider.
    ending = Ending.LOST if document is None else Ending.UNKNOWN
    raise CallError(ending, redactor.fault(text), billed=True, usage=usage_of(body.get("usage")))


def _reply_or_raise(
    response: httpx2.Response,
    error: dict[str, Any],
    redactor: Redactor,
    max_tokens: int,
    usage: Usage | None,
    *,
    answered: bool = False,
) -> Reply:
    """`usage` is empty if the request cost nothing, and None if its cost is unknown."""
    said = str(error.get("message") or error.get("Message") or error.get("detail") or response.text)
    words, codes, billed = said[:400].lower(), _codes(error), usage != Usage()
    status = _status_within(error, codes) if response.is_success else response.status_code
    message = redactor.fault(f"HTTP {response.status_code}: {said or 'no explanation'}")

    if status in (None, 400, 403, 413, 422, 500):
        overflow = overflows.cause(codes, words, max_tokens)
        if stop := _model_did(error, codes, words):
            # The model wrote before the server gave up, and an error seldom says how much.
            written = usage if billed or stop == "refusal" else None
            return Reply(message=Message(role="assistant"), stop=stop, usage=written)
        if overflow == "prompt":
            return Reply(message=Message(role="assistant"), stop="context", usage=usage)
        if overflow:
            advice = f"max_tokens ({max_tokens}) does not fit the context window beside the prompt; lower it"
            raise OutputLimitError(f"{advice}. {message}", overflows.room(words, max_tokens), billed=billed)
    if status in (400, 413, 422, 429) and (lower := overflows.lower_limit(words, max_tokens, status)):
        raise OutputLimitError(message, lower[0], billed=billed, is_ceiling=lower[1])
    ending = _ending(status, codes, words, explained=bool(error))
    if ending is Ending.REJECTED and _ABOUT_A_SCHEMA.search(f"{error.get('param')} {words}"):
        raise SchemaRefusedError(ending, message, billed=billed)
    if ending is Ending.REJECTED and status and (status < 400 or status in (404, 405)):
        message += " (check the provider's base_url; redirects are not followed)"
    if _WORKSPACE.match(words):
        message += ' (give the provider `headers = {anthropic-workspace-id = "..."}`)'
    if answered and RULES[ending].outage_at:
        # The server is up, and each further try is billed.
        ending = Ending.UNKNOWN
    raise CallError(ending, message, billed=billed, usage=usage, retry_after=retry_after(response.headers))


def _model_did(error: dict[str, Any], codes: set[str], words: str) -> Stop | None:
    if _LIMIT_REACHED.search(f"{words} {str(error.get('failed_generation'))[:100]}"):
        return "length"
    if codes & _INVALID_CODES or _UNPARSED.search(words):
        return "invalid"
    return "refusal" if codes & _REFUSAL_CODES or _REFUSAL.search(words) else None


def _codes(error: dict[str, Any]) -> set[str]:
    details = error.get("details")
    detail = details.get("error_code") if isinstance(details, dict) else None
    return {str(code) for code in (error.get("code"), error.get("type"), detail)}


def _error_in(document: Any) -> dict[str, Any]:
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return {}
    error = document.get("error") or document
    return error if isinstance(error, dict) else {"message": error} | document


def _status_within(error: dict[str, Any], codes: set[str]) -> int | None:
    if isinstance(code := error.get("code"), int) and 400 <= code < 600:
        return code
    if codes & (overflows.CODES | _REFUSAL_CODES) or any("image" in code for code in codes):
        return 400
    return max((_STATUS_OF[code] for code in codes if code in _STATUS_OF), default=None)


def _ending(status: int | None, codes: set[str], words: str, *, explained: bool) -> Ending:
    if status == 402 or codes & _QUOTA_CODES or _QUOTA.match(words):
        return Ending.OUT_OF_QUOTA
    if "invalid_api_key" in codes or _BAD_KEY.match(words) or _WORKSPACE.match(words):
        return Ending.BAD_KEY
    if status is None or _CROWDED.match(words):
        return Ending.UNKNOWN
    if 400 <= status < 500 and ("model_not_found" in codes or _UNKNOWN_MODEL.match(words)):
        return Ending.UNKNOWN_MODEL
    if status == 404 and explained and ("model" in words or "DeploymentNotFound" in codes):
        return Ending.UNKNOWN_MODEL
    # A 403 that is not JSON comes from a firewall, which may object to this one request.
    if status == 403 and explained:
        return Ending.BAD_KEY
    return Ending.REJECTED if status in (501, 505) or _NEVER_TAKEN.match(words) else ending_of_status(status)


def retry_after(headers: httpx2.Headers) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / per_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
