"""From what a provider answered to the line of `trialyard.toml` that mends it."""

import json
import re

from orchestrator.providers.model_settings import ModelSettings

_KEY = (
    'api_key_env = "VARIABLE" in {table} must name a variable that holds a valid key where the workers run. '
    "A gateway that wants its key in another header takes it from headers_env."
)
_ADDRESS = (
    'Check base_url in {table}: it usually ends in /v1 for kind = "openai", and not for kind = "anthropic". '
    'If it is right, the server lacks this API: set api = "chat" or api = "responses", or change kind.'
)
_BY_WORDS = (
    ("anthropic-workspace-id", 'Set headers = {{anthropic-workspace-id = "wrkspc_..."}} in {table}.'),
    ("OLLAMA_CONTEXT_LENGTH", "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768, or more."),
    (
        r"\bheaders?\b(?<!authorization header)(?<!x-api-key header)",
        'Set headers = {{NAME = "value"}} in {table}, or for a secret headers_env = {{NAME = "VARIABLE"}}.',
    ),
    (r"use .?max_completion_tokens", 'Set output_limit_field = "max_completion_tokens" in {table}.'),
    ("max_completion_tokens", 'Set output_limit_field = "max_tokens" in {table}.'),
    (
        r"(unsupported|unrecognized|unknown)[^.]*max_tokens",
        'Set output_limit_field = "max_completion_tokens" in {table}.',
    ),
    (r"\bstore\b", "Set send_store = false in {table}."),
    (r"(use|only \w* ?in) (the )?/?v1/responses", 'Set api = "responses" in {table}, or leave api out.'),
    (r"(not supported|enabled only).{0,40}responses|responses api", 'Set api = "chat" in {table}.'),
    ("--jinja", "Start llama-server with --jinja."),
    (
        "enable-auto-tool-choice",
        "Start vLLM with --enable-auto-tool-choice and its model's --tool-call-parser.",
    ),
    ("does not support tools", "This model can run pipelines, but no agent. Choose one that has tools."),
    (
        "certificate",
        "Set SSL_CERT_FILE where the workers run, to a file with the server's certificate authority.",
    ),
)
_BY_STOP = {
    "bad_key": _KEY,
    "unknown_model": "Check the model's name, and that base_url in {table} is the server that has it.",
    "quota": "Add credit or raise the spending limit at the provider, or give another key in api_key_env.",
    "overrun": "Check output_limit_field in {table}, and that no proxy adds a prompt of its own.",
}
_BY_STATUS = (
    (r"HTTP (30\d|404|405|501)|not a model's reply", _ADDRESS),
    ("HTTP 40[13]", _KEY),
    ("HTTP 429", "Try again later. If it lasts, check the key's rate limits at the provider."),
    (r"HTTP 5\d\d", "The server is down or overloaded. Read its log or its status page, and try again."),
    (
        "could not be sent|reply was lost",
        "Start the server, or correct base_url in {table}. It must be reachable from the workers.",
    ),
    ("no reply came", "The server took the request, and is too slow or too busy. Read its log."),
    ("no worker took", "Check that a worker that has this provider, and a scheduler, are running."),
    (
        "HTTP 4",
        'If the name hides which model this is, set deployments = {{{name} = "ITS REAL NAME"}} in {table}, '
        "so that requests are fitted to it.",
    ),
)


def table_of(model: ModelSettings) -> str:
    return f"[providers.{json.dumps(model.provider) if '.' in model.provider else model.provider}]"


def remedy(model: ModelSettings, cause: str, stop_kind: str | None) -> str:
    """What the server said counts before how the job ended. Gives no text if nothing is known to help."""

    def first(rules: tuple[tuple[str, str], ...]) -> str | None:
        return next((fix for sign, fix in rules if re.search(sign, cause, re.IGNORECASE)), None)

    fix = first(_BY_WORDS) or _BY_STOP.get(stop_kind or "") or first(_BY_STATUS) or ""
    return fix.format(table=table_of(model), name=json.dumps(model.name))
