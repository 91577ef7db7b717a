"""Only a prompt that is too long by itself is the pipeline's failure."""

import pytest

from tests.integration.providers.conftest import raising
from tests.model_server import Raw

WINDOW, LIMIT = 8192, 4096
IS = "This model's maximum context length is {window} tokens"
WORDINGS = [
    IS + ". However, you requested {total} tokens ({prompt} in the messages, {limit} in the completion).",
    IS + ", however you requested {total} tokens ({prompt} in your prompt; {limit} for the completion).",
    IS + ". However, you requested about {total} tokens ({prompt} of text input, {limit} in the output).",
    IS + ". However, you requested {total:,} tokens.",
    IS + ". However, your request has {prompt} input tokens plus {limit} 'max_tokens'.",
    IS + ". However, you requested {limit} output tokens and your prompt contains {prompt} input tokens.",
    "'max_tokens' is too large: {limit}. " + IS + " and your request has {prompt} input tokens.",
    "You passed {prompt} input tokens and requested {limit} output tokens. "
    "However, the model's context length is only {window} tokens.",
    "Requested token count exceeds the model's maximum context length of {window} tokens. You requested a "
    "total of {total} tokens: {prompt} tokens from the input messages and {limit} tokens for the completion.",
    "input length and `max_tokens` exceed context limit: {prompt} + {limit} > {window}, decrease either",
    "`inputs` tokens + `max_new_tokens` must be <= {window}. "
    "Given: {prompt} `inputs` tokens and {limit} `max_new_tokens`",
]


def overflow(wording, prompt=0, code=None):
    said = wording.format(window=WINDOW, limit=LIMIT, prompt=prompt, total=prompt + LIMIT)
    return Raw(400, {"error": {"message": said, "code": code}})


@pytest.mark.parametrize("code", [None, "context_length_exceeded"])
def test_a_prompt_that_fits_without_the_output_limit_is_a_rejection_that_names_it(model, code):
    for wording in WORDINGS:
        for prompt in (4200, WINDOW - 1):
            with raising("error", match=r"^max_tokens \(4096\) .*HTTP 400") as raised:
                model.get(overflow(wording, prompt, code), limit=LIMIT)
            assert not raised.value.billed


def test_a_prompt_that_fills_the_window_alone_is_an_overflow(model):
    for wording in WORDINGS:
        assert model.get(overflow(wording, WINDOW), limit=LIMIT).stop == "context", wording


def test_a_server_that_blames_both_and_gives_no_figures_fails_no_trial(model):
    answer = overflow("Please reduce the length of the messages or completion.", 0, "context_length_exceeded")
    with raising("error", match="max_tokens"):
        model.get(answer)
