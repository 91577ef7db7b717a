"""What each check's replies show. A fault is the server's or the settings'; a weak model gets only a note."""

import json
import re

from orchestrator.calls.messages import Reply
from orchestrator.jobs.views import StepModel
from orchestrator.providers.model_traits import traits_of
from trialyard.doctor import cases
from trialyard.doctor.findings import Verdict
from trialyard.doctor.jobs import Outcome
from trialyard.doctor.remedies import table_of

Result = tuple[Verdict, str]

_WEAK = "That is the model's own doing, and no fault of the settings."
_UNPARSED_CALL = re.compile(r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=|<\|channel\|>|tool▁call")
_PARSER = (
    "Start llama-server with --jinja, or vLLM with --enable-auto-tool-choice and its model's "
    "--tool-call-parser. "
    "Check that the model's chat template has tools, and that any proxy passes them on."
)
# Numbers and prose take about four characters a token.
_MOST_CHARACTERS_A_TOKEN = 10


def text(outcome: Outcome, model: StepModel) -> Result:
    reply = outcome.replies[-1]
    answered = f"{reply.served_model or model.settings.name} answered {_quoted(reply)}"
    if reply.stop == "end":
        return "ok", answered
    return "note", f"{answered}, and stopped for `{reply.stop}`. {_WEAK}"


def usage(outcome: Outcome, model: StepModel) -> Result:
    if counted := outcome.replies[-1].usage:
        return "ok", f"the server counted {counted.prompt:,} input and {counted.output:,} output tokens"
    if model.price and not (model.price.rates.input or model.price.rates.output):
        return "note", "the server reports no token counts, so reports will have none"
    return "FAULT", (
        "the server reports no token counts, so each call is charged the most that it could have cost\n"
        "Have the server or its proxy send `usage`. If the model is free, set input = 0 and output = 0 "
        f"under its prices in {table_of(model.settings)}."
    )


def limit(outcome: Outcome, model: StepModel) -> Result:
    reply, most, table = outcome.replies[-1], cases.SMALL_LIMIT, table_of(model.settings)
    billed = reply.usage.output if reply.usage else 0
    # A server may count a stop token or two beyond the limit.
    is_over = billed > most + 2 + (model.tokens_past_limit or 0)
    if is_over and reply.stop == "length" and len(reply.message.content) <= most * _MOST_CHARACTERS_A_TOKEN:
        return "FAULT", (
            f"it billed {billed:,} tokens against a limit of {most}, so reasoning is not held to the limit\n"
            f'Set output_limit_field = "max_completion_tokens" in {table}. If the name hides which model '
            f'this is, set deployments = {{{json.dumps(model.settings.name)} = "ITS REAL NAME"}}.'
        )
    if is_over or len(reply.message.content) > most * _MOST_CHARACTERS_A_TOKEN:
        return "FAULT", (
            f"the server ignored a limit of {most} tokens, so no cost cap can hold\n"
            f'Set output_limit_field = "max_tokens" in {table}. If it is that already, or is not set, '
            'try output_limit_field = "max_completion_tokens".'
        )
    if reply.stop == "length":
        return "ok", f"a reply stopped at its limit of {most} tokens, and said so"
    if billed >= most:
        return (
            "note",
            f"a reply stopped at its limit of {most} tokens, but the server did not say that it was cut",
        )
    return "note", f"the limit was not put to the test, as the model answered only {_quoted(reply)}"


def tools(outcome: Outcome, model: StepModel) -> Result:
    first, last = outcome.replies[0], outcome.replies[-1]
    if len(outcome.replies) > 1:
        if cases.LOCKER_CODE in last.message.content:
            return "ok", "the model called a tool, and used its result"
        return "note", f"a tool call and its result went through, but the model did not use it. {_WEAK}"
    if first.stop == "end" and _UNPARSED_CALL.search(first.message.content):
        return "FAULT", f"the server left a tool call in the text: {_quoted(first)}\n{_PARSER}"
    if first.usage and 0 < first.usage.prompt < cases.TOOL_TOKENS:
        return "FAULT", f"the server dropped the tools: it read only {first.usage.prompt} tokens\n{_PARSER}"
    return "note", f"the server took the tools, but the model called none: {_quoted(first)}. {_WEAK}"


def schema(outcome: Outcome, model: StepModel) -> Result:
    reply, record = outcome.replies[-1], outcome.trial.record
    if record and not record.failure:
        return "ok", "the reply fitted its schema"
    rambled = reply.stop == "length" and reply.message.content.strip() and not shows_reasoning(reply)
    if reply.stop != "end" and not rambled:
        return "note", f"the server took the schema, but the reply stopped for `{reply.stop}`. {_WEAK}"
    # The gateway puts a schema that the server refuses in the prompt, and even a weak model then tries JSON.
    tried_json = re.search(rf"\{{|json|{cases.SCHEMA_KEY}", reply.message.content, re.IGNORECASE)
    if tried_json or traits_of(model.settings.name).schemas == "none":
        return "note", f"the model was asked for the format, but is not held to it: {_quoted(reply)}. {_WEAK}"
    return "FAULT", (
        f"the server ignored the schema, and the model would get the blame: {_quoted(reply)}\n"
        f'Use an API on which the server has structured output: for llama.cpp or Ollama, kind = "openai" and '
        f'api = "chat" in {table_of(model.settings)}. Otherwise describe the format in each step\'s prompt.'
    )


def thinking(outcome: Outcome, model: StepModel) -> Result:
    first = outcome.replies[0]
    if not _has_thinking(first):
        return "note", "the server took the setting, but its reply had no thinking to send back"
    if len(outcome.replies) == 1:
        return "note", f"the model thought, but called no tool, so no thinking was sent back. {_WEAK}"
    return "ok", "the model thought, and the server took its thinking back with a tool's result"


def context(outcome: Outcome, model: StepModel) -> Result:
    """The gateway makes an error of a prompt that it sees was cut, so such a one does not get here."""
    reply, size = outcome.replies[-1], f"a prompt of {cases.LONG_PROMPT_WORDS:,} words"
    if reply.stop == "context":
        return "note", f"{size} does not fit the context window. The server says so, and such a trial fails."
    if reply.usage is None:
        return "note", f"the server took {size}, but gave no count to show that it read all of it"
    return "ok", f"the server read all of {size}"


def shows_reasoning(reply: Reply) -> bool:
    """Reasoning may come in a field of its own, in the text, or only in the count of tokens."""
    is_hidden = reply.usage is not None and reply.usage.output > len(reply.message.content) + 10
    return _has_thinking(reply) or "think>" in reply.message.content or is_hidden


def _has_thinking(reply: Reply) -> bool:
    return bool(re.search("thinking|reasoning|signature", json.dumps(reply.message.native)))


def _quoted(reply: Reply) -> str:
    words = " ".join(reply.message.content.split())
    return json.dumps(words[:60] + "..." * (len(words) > 60), ensure_ascii=False)
