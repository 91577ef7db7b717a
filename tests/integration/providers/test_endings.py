"""Whose doing each ending is: the model's, which is a reply, or anything else, which is raised."""

import pytest

from orchestrator.calls.messages import Message, Usage
from tests.integration.providers.test_faults import error
from tests.model_server import Raw, Say
from workers.blame import CallError, Ending

every_api = pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])
only_chat = pytest.mark.parametrize("kind", ["openai"])

COUNTED = {"prompt_tokens": 700, "completion_tokens": 0}
BLANK = {"message": {"content": ""}, "finish_reason": "stop"}


def ending(model, answer, *messages, **options):
    with pytest.raises(CallError) as raised:
        model.get(answer, *messages, **options)
    return raised.value.ending


@every_api
def test_an_ending_that_we_do_not_know_is_not_an_answer(model):
    for reason in ("network_error", "timeout", "cancelled", "ERROR", "brand_new"):
        assert ending(model, Say("The total is 4", stop=reason)) is Ending.UNKNOWN, reason


@every_api
def test_a_blank_is_the_models_only_if_its_tokens_were_counted(model):
    assert model.get(Say("", output_tokens=2)).stop == "end"
    for blank in (Say("", usage=False), Say(" ", output_tokens=0), Say("", input_tokens=0, output_tokens=0)):
        assert ending(model, blank) is Ending.UNKNOWN


@only_chat
@pytest.mark.parametrize(
    "body",
    [
        {"choices": [BLANK], "error": {"message": "Upstream broke", "code": 502}, "usage": COUNTED},
        {"choices": [BLANK | {"error": {"message": "Upstream broke"}}]},
        {"choices": [{"message": {"content": "The total i"}}], "usage": COUNTED | {"completion_tokens": 3}},
        {"choices": [{"finish_reason": "stop"}], "usage": COUNTED},
        {"error": {"message": "Something new"}},
    ],
)
def test_a_200_that_shows_no_finished_reply_is_unknown_and_no_outage(model, body):
    assert ending(model, Raw(200, body)) is Ending.UNKNOWN


@pytest.mark.parametrize(
    "reason", ["eos", "eos_token", "stop_sequence", "end_turn", "STOP", "COMPLETE", "tool_use"]
)
def test_real_servers_words_for_the_end_of_a_turn_are_known(model, reason):
    assert model.get(Say("Four", stop=reason)).stop == "end"


@every_api
def test_a_turn_of_thinking_alone_is_cut_short_at_its_real_cost(model):
    reply = model.get(Say(thinking="Let me see", input_tokens=30, output_tokens=60))
    assert (reply.stop, reply.message.content, reply.usage) == ("length", "", Usage(input=30, output=60))


@pytest.mark.parametrize("kind", ["anthropic"])
def test_a_turn_of_thinking_alone_can_go_back(model):
    model.name, hello = "claude-opus-5-6", Message(role="user", content="Hello")
    thought = model.get(Say(thinking="Let me see"), hello).message
    assert model.get("Hi", hello, thought, hello).stop == "end"


@pytest.mark.parametrize("kind", ["responses"])
def test_responses_says_what_the_model_did_beside_its_usage(model):
    assert model.get(Say(stop="reasoning_deadline_exceeded", output_tokens=9)).stop == "length"
    counts = {"input_tokens": 70, "output_tokens": 5}
    failed = {"status": "failed", "output": [], "error": {"code": "cyber_policy"}, "usage": counts}
    reply = model.get(Raw(200, failed))
    assert (reply.stop, reply.usage) == ("refusal", Usage(input=70, output=5))


@only_chat
@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("content_filter: PROHIBITED_CONTENT", "refusal"),
        ("SAFETY", "refusal"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "invalid"),
        ("length", "length"),
    ],
)
def test_geminis_endings_need_no_message(model, reason, stop):
    reply = model.get(Raw(200, {"choices": [{"finish_reason": reason}], "usage": COUNTED}))
    assert (reply.stop, reply.usage) == (stop, Usage(input=700))


@pytest.mark.parametrize(
    ("answer", "stop", "usage"),
    [
        (error(400, code="cyber_policy"), "refusal", Usage()),
        (
            error(400, "Could not finish the message because max_tokens or model output limit was reached."),
            "length",
            None,
        ),
        (error(400, "Failed to call a function.", code="tool_use_failed"), "invalid", None),
        (error(500, "Failed to parse input at pos 184: <tool_call>"), "invalid", None),
        (Raw(500, {"error": "error parsing tool call: raw='{'"}), "invalid", None),
    ],
)
def test_an_error_about_what_the_model_wrote_is_its_reply(model, answer, stop, usage):
    reply = model.get(answer)
    assert (reply.stop, reply.usage) == (stop, usage)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (error(429, "Request too large for gpt-4o on tokens per min: Limit 30000"), Ending.REJECTED),
        (
            error(429, "Rate limit reached on tokens per min. Reduce max_tokens, or exceed less"),
            Ending.THROTTLED,
        ),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), Ending.OUT_OF_QUOTA),
        (error(500, "input is too large to process. increase the physical batch size"), Ending.REJECTED),
        (
            error(500, "\nWhile executing the template:\nError: Jinja Exception: no user query"),
            Ending.REJECTED,
        ),
        (error(500, "Context size has been exceeded."), Ending.UNKNOWN),
        (error(500, "The server had an error"), Ending.SERVER_ERROR),
        (error(501), Ending.REJECTED),
        (error(200, type="overloaded_error"), Ending.UNAVAILABLE),
        (error(400, "anthropic-workspace-id is required with this API key"), Ending.BAD_KEY),
    ],
)
def test_only_what_waiting_can_mend_counts_as_an_outage(model, answer, expected):
    assert ending(model, answer) is expected


@only_chat
def test_thinking_that_a_program_disabled_in_vain_is_not_the_models_failure(model):
    assert model.get("Spam", thinking="disabled").stop == "end"
    assert ending(model, Say(thinking="Hm " * 99), limit=16, thinking="disabled") is Ending.REJECTED


@only_chat
def test_a_prompt_that_ollama_cut_is_an_error_that_names_the_remedy(model):
    def counting(tokens, fingerprint):
        choice = {"message": {"content": "No idea"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": tokens, "completion_tokens": 3}
        return Raw(200, {"choices": [choice], "usage": usage, "system_fingerprint": fingerprint})

    # Each of its 6,000 words is one token.
    long = Message(role="user", content="the cat sat on the mat " * 1000)
    for cut in (counting(3871, "fp_ollama"), counting(4096, None), counting(2050, None)):
        with pytest.raises(CallError, match="OLLAMA_CONTEXT_LENGTH") as raised:
            model.get(cut, long)
        assert raised.value.ending is Ending.REJECTED
    assert model.get(counting(6011, "fp_ollama"), long).stop == "end"
    ruled = Message(role="user", content=("=" * 78 + "\n" + " " * 60 + "internationalization\n") * 300)
    assert model.get(counting(1500, "fp_ollama"), ruled).stop == "end"
