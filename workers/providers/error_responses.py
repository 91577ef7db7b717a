"""What a provider's error means. The wording is shared, since proxies pass one vendor's on as another's."""

import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from orchestrator.calls.messages import Message, Reply, Stop, Usage
from orchestrator.text import load_json
from workers.blame import CallError, Ending, ending_of_status
from workers.providers import overflows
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
}
_QUOTA_CODES = {"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active"}
_REFUSAL_CODES = {
    *("content_filter", "content_policy_violation", "image_content_policy_violation"),
    *("bio_policy", "misalignment_policy_violation"),
}

# These stop a job, so they count only at the start: further on, a server may be quoting the request.
_QUOTA = re.compile(r"your credit balance is too low|you have reached your specified [\w ]*usage limits")
_BAD_KEY = re.compile(r"(incorrect|invalid) api key|api key not valid")
_UNKNOWN_MODEL = re.compile(
    r"invalid model|model not exist|\S+ is not a valid model"
    r"|the provided model identifier is invalid|invocation of model id \S+ with on-demand"
)

# llama.cpp answers this with a 500.
_UNSUPPORTED = re.compile(r"\w+ input is not supported")
_REFUSAL = re.compile(r"content (filtering|management) policy|(prompt|input) was flagged")


def document_of(response: httpx2.Response) -> Any:
    """The body as JSON, or None."""
    try:
        return load_json(response.content)
    except ValueError:
        return None


def unreadable(response: httpx2.Response, redactor: Redactor) -> CallError:
    text = f"HTTP {response.status_code}, but not a model's reply: {response.text}"
    # What is not even JSON is half a reply, or the page of something that stands before the provider.
    ending = Ending.LOST if document_of(response) is None else Ending.UNKNOWN
    return CallError(ending, redactor.fault(text), billed=True)


def reply_or_raise(
    response: httpx2.Response, document: Any, redactor: Redactor, *, max_tokens: int, billed: bool = False
) -> Reply:
    """An overflow or a refusal is the model's answer, and is returned. Any other error is raised."""
    error = _error_in(document)
    said = str(error.get("message") or error.get("Message") or error.get("detail") or response.text)
    words = said[:400].lower()
    codes = {str(error.get("code")), str(error.get("type"))}
    status = _status_within(error, codes) if response.is_success else response.status_code
    message = redactor.fault(f"HTTP {response.status_code}: {said or 'no explanation'}")

    if status in (400, 403, 413, 422):
        overflow = overflows.cause(codes, words, max_tokens)
        if overflow == "output_limit":
            advice = f"max_tokens ({max_tokens}) does not fit the context window beside the prompt; lower it"
            raise CallError(Ending.REJECTED, f"{advice}. {message}", billed=billed)
        if overflow or codes & _REFUSAL_CODES or _REFUSAL.search(words):
            stop: Stop = "context" if overflow else "refusal"
            return Reply(message=Message(role="assistant"), stop=stop, usage=None if billed else Usage())
    ending = _ending(status, codes, words, explained=bool(error))
    if ending is Ending.REJECTED and (status < 400 or status in (404, 405)):
        message += " (check the provider's base_url; redirects are not followed)"
    raise CallError(ending, message, billed=billed, retry_after=retry_after(response.headers))


def _error_in(document: Any) -> dict[str, Any]:
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return {}
    error = document.get("error") or document
    return error if isinstance(error, dict) else {"message": error} | document


def _status_within(error: dict[str, Any], codes: set[str]) -> int:
    if isinstance(code := error.get("code"), int) and 400 <= code < 600:
        return code
    if codes & (overflows.CODES | _REFUSAL_CODES) or any("image" in code for code in codes):
        return 400
    return max((_STATUS_OF[code] for code in codes if code in _STATUS_OF), default=500)


def _ending(status: int, codes: set[str], words: str, *, explained: bool) -> Ending:
    if status == 402 or codes & _QUOTA_CODES or _QUOTA.match(words):
        return Ending.OUT_OF_QUOTA
    if 400 <= status < 500 and ("model_not_found" in codes or _UNKNOWN_MODEL.match(words)):
        return Ending.UNKNOWN_MODEL
    if status == 404 and explained and ("model" in words or "DeploymentNotFound" in codes):
        return Ending.UNKNOWN_MODEL
    # A 403 that is not JSON comes from a firewall, which may object to this one request.
    if (status == 403 and explained) or "invalid_api_key" in codes or _BAD_KEY.match(words):
        return Ending.BAD_KEY
    return Ending.REJECTED if status >= 500 and _UNSUPPORTED.match(words) else ending_of_status(status)


def retry_after(headers: httpx2.Headers) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / per_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
