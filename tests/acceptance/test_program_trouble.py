"""A program that swallows trouble from outside, and is then graded."""

import time
from collections import Counter

import pytest

from tests.acceptance.test_programs import IMPATIENT, program, run
from tests.loopback_service import LoopbackService
from tests.model_server import Raw

pytestmark = pytest.mark.slow


def test_a_wrong_answer_after_a_timeout_on_a_slow_model_is_an_error(service, model):
    model.handler = lambda seen: time.sleep(2) or "yes"
    trial, _ = run(service, IMPATIENT + "try: give(ask('Hi'))\nexcept OSError: give('Sorry.')")
    assert (trial["status"], trial["category"]) == ("error", "provider")


@pytest.mark.parametrize("refused", ["seed=1", "logprobs=True"])
@pytest.mark.parametrize(
    ("then", "status"), [("give(ask('Hi'))", "passed"), ("ask('Hi'); give('no')", "error")]
)
def test_a_wrong_answer_after_our_refusal_is_an_error_though_a_later_call_got_through(
    service, refused, then, status
):
    trial, _ = run(service, f"ask('Hi', {refused}); {then}", models={"default": "claude/m"})
    assert trial["status"] == status, trial["cause"]
    assert status == "error" or trial["record"]["runs"][0]["trouble"]["category"] == "unsupported_setting"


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
