"""A program that swallows trouble from outside, and is then graded."""

import time
from collections import Counter

import pytest

from tests.acceptance.test_programs import IMPATIENT, one_case, program, run
from tests.loopback_service import LoopbackService, self_signed
from tests.model_server import Raw

pytestmark = pytest.mark.slow


def test_a_wrong_answer_after_a_timeout_on_a_slow_model_is_an_error(service, model):
    model.handler = lambda seen: time.sleep(2) or "yes"
    trial, _ = run(service, IMPATIENT + "try: give(ask('Hi'))\nexcept OSError: give('Sorry.')")
    assert (trial["status"], trial["category"]) == ("error", "provider")


@pytest.mark.parametrize("refused", ["seed=1", "logprobs=True"])
@pytest.mark.parametrize(
    ("then", "ending"),
    [
        ("ask('Hi'); give('no')", ("failed", "wrong_answer")),
        ("ask('Something else'); give('no')", ("error", "unsupported_setting")),
    ],
)
def test_a_wrong_answer_after_our_refusal_stands_only_if_the_call_was_made_again(
    service, refused, then, ending
):
    trial, _ = run(service, f"ask('Hi', {refused}); {then}", models={"default": "claude/m"})
    assert (trial["status"], trial["category"]) == ending, trial["cause"]


PROBE = "post(os.environ['OPENAI_BASE_URL'] + '/models', None, method='GET')"
COUNT = "post(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages/count_tokens', {})"


@pytest.mark.parametrize(
    ("calls", "status"), [(f"{PROBE}; {COUNT}; ask('Hi')", "failed"), (f"ask('Hi'); {COUNT}", "error")]
)
def test_a_probe_of_a_path_that_is_not_served_hides_no_wrong_answer(service, calls, status):
    trial, _ = run(service, f"{calls}; give('no')")
    assert trial["status"] == status, trial["cause"]


def test_a_forced_tool_is_refused_by_name_for_a_model_that_takes_none(service, model):
    source = (
        "give(ask('Hi', tools=[{'type': 'function', 'function': {'name': 'f'}}], tool_choice='required'))"
    )
    trial, _ = run(service, source, models={"default": "claude/claude-opus-5-5"})
    assert (trial["category"], model.requests) == ("unsupported_setting", [])
    assert "`tool_choice` cannot force a tool" in trial["cause"]


def test_a_wrong_answer_after_a_hosts_503_is_tried_again_and_then_is_the_hosts_error(own_service):
    asked = Counter()

    def answer(request):
        asked[request.path] += 1
        bad = {"/down": 99, "/blinks": 1, "/down-for-an-attempt": 2}.get(request.path, 0)
        return Raw(503) if asked[request.path] <= bad else Raw(404) if request.path == "/absent" else "yes"

    with LoopbackService(answer, "127.0.0.2") as host:
        _, service = own_service(lambda seen: "yes", f'[hosts."127.0.0.2"]\nports = [{host.port}]')
        jobs = {}
        for path in ("down", "blinks", "down-for-an-attempt", "absent"):
            source = f"""
                from urllib.request import urlopen
                give("Sorry.")
                for _ in range(2):
                    try: give(json.load(urlopen("{host.url}/{path}")))
                    except OSError: pass
            """
            jobs[path] = service.submit(service.questions(1), pipeline=program(service, source))
        endings = {}
        for path, job in jobs.items():
            service.finish(job)
            [trial] = service.details(job)
            endings[path] = trial["status"], trial["category"], trial["attempts"]
    assert endings == {
        "down": ("error", "host", 3),
        "blinks": ("passed", None, 1),
        "down-for-an-attempt": ("passed", None, 2),
        "absent": ("failed", "wrong_answer", 1),
    }


def test_the_words_of_an_http_error_blame_a_host_only_if_they_came_from_the_program(own_service, tmp_path):
    words = "Catch ReadTimeout, as after\n503 Server Error: busy"
    certificate = self_signed(tmp_path / "host.pem", addresses=["127.0.0.2"])
    with LoopbackService(lambda asked: "up", "127.0.0.2", certificate) as host:
        settings = f'[hosts."127.0.0.2"]\nports = [{host.port}]\nca_file = "{certificate}"'
        _, service = own_service(lambda seen: words, settings)
        plain = service.questions(1)
        sources = {
            "model": (plain, "give(ask('Hi'))"),
            "input": (
                one_case(service, input=words, expected={"answer": "yes"}),
                "give(json.load(open(os.environ['TRIALYARD_INPUT'])))",
            ),
            "tool": (
                service.counter(
                    tools=f"def add(state): state['count'] = 1\ndef read(state): return {words!r}"
                ),
                "give(post(os.environ['TRIALYARD_TOOLS_URL'] + '/read', {})['result'])",
            ),
            "program": (plain, "give('HTTP Error 502: Bad Gateway. ' + ask('Hi'))"),
        }
        first = f"from urllib.request import urlopen\nurlopen({host.url!r}).read()\n"
        jobs = {
            origin: service.submit(test_set, pipeline=program(service, first + source))
            for origin, (test_set, source) in sources.items()
        }
        for job in jobs.values():
            service.finish(job)
        categories = {origin: service.details(job)[0]["category"] for origin, job in jobs.items()}
    assert categories == {
        "model": "wrong_answer",
        "input": "wrong_answer",
        "tool": "no_change",
        "program": "host",
    }
