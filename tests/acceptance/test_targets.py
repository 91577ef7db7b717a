"""A deployed service as an `http` step, through the whole stack, with two workers."""

import copy
import json
import os
import socket
import threading
import time
from collections import Counter
from decimal import Decimal
from statistics import median
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.busy_servers import one_at_a_time
from tests.loopback_service import LoopbackService, Unframed, self_signed
from tests.model_server import Drop, ModelServer, Raw
from tests.service import TOKEN, Service, billed, eventually, jsonl, ok, settings_for
from trialyard.cli.app import app
from trialyard.embedded import programs
from trialyard.embedded.servers import Postgres, Redis

pytestmark = pytest.mark.slow

SECRET, SECOND_SECRET = "tg-7c1d0e5a9b3f4482", "x9/44f0c2d7a1b8e635"
SETTINGS = """
[targets.plain]
url = "{url}/chat"
api_key_env = "TEST_TARGET_KEY"
headers_env = {{X-Gate = "TEST_GATE_KEY"}}
max_concurrency = 3
retry_seconds = 0.01
max_retries = 2
timeout_seconds = 2
failed_statuses = [422]

[targets.shop]
url = "{url}"
state = "shared"
settle_seconds = 2
reset = {{method = "PUT", path = "/admin/state", body = {{fixture = "{{{{ state }}}}"}}}}
read_state = {{path = "/admin/state", at = "/data"}}
send.path = "/threads/{{{{ conversation }}}}/messages"
send.body = {{query = {{text = "{{{{ message }}}}"}}, temperature = 0.5}}
[targets.shop.reply]
text = "/answer/0/text"
cost_usd = "/usage/usd"
conversation = "/thread"
tool_calls = "/trace"
version = "/build"

[targets.streaming]
url = "{url}"
reply = {{text = "/choices/0/delta/content", tool_calls = "/choices/0/delta/tool_calls"}}

[targets.private]
url = "{url}"
projects = ["payments"]

[targets.down]
url = "http://127.0.0.1:{closed}"
send.body = {{ticket = "{{{{ input }}}}"}}
max_retries = 0
max_outage_seconds = 1

[hosts."127.0.0.2"]
ports = [{host}]
ca_file = "{certificate}"
"""
STOCK = {"stock": {"nails": 5}}


@pytest.fixture(scope="module")
def _stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    certificate = self_signed(folder / "host.pem", addresses=["127.0.0.2"])
    with (
        pytest.MonkeyPatch.context() as patch,
        socket.socket() as closed,
        Postgres(programs.ensure(), folder / "postgres") as postgres,
        Redis(programs.ensure(), folder / "redis") as redis,
        ModelServer() as model,
        LoopbackService() as target,
        LoopbackService(lambda asked: "yes", "127.0.0.2", certificate) as host,
    ):
        closed.bind(("127.0.0.1", 0))
        patch.setenv("TEST_TARGET_KEY", SECRET)
        patch.setenv("TEST_GATE_KEY", SECOND_SECRET)
        tables = SETTINGS.format(
            url=target.url, closed=closed.getsockname()[1], host=host.port, certificate=certificate
        )
        settings = settings_for(model.url, tables)
        with Service(
            postgres.create_database(), redis.url, folder, settings, workers=2, concurrency=4, lease_seconds=4
        ) as service:
            yield SimpleNamespace(service=service, model=model, target=target, host=host)


@pytest.fixture
def stack(_stack):
    _stack.target.requests.clear()
    with _stack.model.lent(lambda seen: "yes"):
        yield _stack
    _stack.service.cancel_all()


def job(service, test_set, target="plain", step=(), **fields):
    steps = [{"name": "agent", "http": target, **dict(step)}]
    pipeline = service.push("deployed", {"pipeline.yaml": json.dumps({"steps": steps})}, "pipelines")
    return service.http.post("/v1/jobs", json={"test_set": test_set, "pipeline": pipeline} | fields)


def run(service, *arguments, **fields):
    report = service.finish(ok(job(service, *arguments, **fields))["id"])
    return report, {trial["case_id"]: trial for trial in service.details(report["job_id"])}


def named_cases(service, *names):
    cases = ({"id": name, "input": "Is it?", "expected": {"answer": "yes"}} for name in names)
    return service.push("named", {"cases.jsonl": jsonl(cases)})


def shop_cases(service, **case):
    case = {"id": "sale", "input": "Sell one.", "expected": {"changes": {"/stock/nails": 4}}} | case
    files = {
        "cases.jsonl": jsonl([case]),
        "test-set.yaml": "environment: {own_tools: [sell]}",
        "environment/state.json": json.dumps(STOCK),
    }
    return service.push("shop", files)


class Shop:
    """A service with shapes of its own, and one state for everybody."""

    def __init__(self):
        self.state, self.threads, self.resets = {}, 0, True

    def __call__(self, asked):
        if asked.method == "PUT":
            self.threads += 1
            if self.resets:
                self.state = asked.body["fixture"] | {"version": 7}
            return Raw(
                200, json.dumps({"thread": f"t/{self.threads}"}), {"Set-Cookie": f"n={self.threads}; Path=/"}
            )
        if asked.method == "GET":
            return {"data": copy.deepcopy(self.state)}
        time.sleep(0.05)
        sells = "Sell" in asked.body["query"]["text"]
        self.state["stock"]["nails"] -= sells
        trace = [{"function": {"name": "sell", "arguments": '{"count": 1}'}}] * sells
        answer = [{"text": "Sold." if sells else "What do you need?"}]
        return {"answer": answer, "usage": {"usd": 0.01}, "trace": trace, "build": "b42"}


def test_a_service_is_graded_within_its_concurrency_and_its_cost_is_unknown(stack):
    service, lock, load = stack.service, threading.Lock(), Counter()
    three = threading.Event()

    def handler(asked):
        with lock:
            load["now"] += 1
            load["peak"] = max(load["peak"], load["now"])
            if load["now"] == 3:
                three.set()
        three.wait(1.5)
        time.sleep(0.2)
        with lock:
            load["now"] -= 1
        return {"reply": "no" if asked.case == "q0" else "yes"}

    stack.target.handler = handler
    report, trials = run(service, service.questions(4), trials=3, budget_usd=1)

    assert (report["trials"]["passed"], report["failures"], load["peak"]) == (9, {"wrong_answer": 3}, 3)
    assert (report["cost_usd"], trials["q1"]["cost_usd"]) == (None, None)
    assert (report["steps"]["agent"]["model"], report["steps"]["agent"]["calls"]) == ("target/plain", 12)
    assert report["plan"]["unenforced_caps"] == ["caps.steps", "caps.usd", "budget_usd"]
    asked = next(each for each in stack.target.requests if each.case == "q1")
    assert asked.body == {
        "session": asked.session,
        "message": "Is 1 a number?",
        "messages": [{"role": "user", "content": "Is 1 a number?"}],
        "input": "Is 1 a number?",
    }
    assert (asked.headers["authorization"], asked.headers["x-gate"]) == (f"Bearer {SECRET}", SECOND_SECRET)
    assert len({each.session for each in stack.target.requests}) == 12

    variables = os.environ | {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
    printed = " ".join(CliRunner().invoke(app, ["report", report["job_id"]], env=variables).output.split())
    assert "caps.steps, caps.usd and budget_usd could not be enforced within target/plain" in printed


@pytest.mark.parametrize(
    ("words", "nails", "output"), [("Sell one.", 4, "Sold."), ("Thanks.", 5, "We have nails.")]
)
def test_a_service_gets_a_turn_on_the_words_that_come_with_the_stop_mark(stack, words, nails, output):
    shop = Shop()

    def greeting(asked):
        reply = shop(asked)
        opens = asked.method == "POST" and asked.body["query"]["text"] == "Hello"
        return reply | {"answer": [{"text": "We have nails."}]} if opens else reply

    service, stack.target.handler = stack.service, greeting
    stack.model.handler = lambda seen: f"{words} ###STOP###"
    expected = {"changes": {"/stock/nails": nails}}
    test_set = shop_cases(service, input="Hello", customer="You may want a nail.", expected=expected)
    _, trials = run(service, test_set, "shop", models={"default": "local/m"})

    assert (trials["sale"]["status"], trials["sale"]["record"]["output"]) == ("passed", output)
    sent = [each.body["query"]["text"] for each in stack.target.requests if each.method == "POST"]
    assert sent == ["Hello", words]


def test_conversations_with_a_shared_state_take_turns_and_are_graded_on_what_they_changed(stack):
    service, stack.target.handler = stack.service, Shop()
    stack.model.handler = lambda seen: ["Hello", "Sell one.", "Thanks ###STOP###"][
        len(seen.messages) // 2 - 1
    ]
    expected = {
        "changes": {"/stock/nails": 4},
        "required_calls": [{"name": "sell", "arguments": {"count": 1}}],
    }
    test_set = shop_cases(
        service, input=None, customer="You want a nail.", last_turn=False, expected=expected
    )
    report, trials = run(service, test_set, "shop", models={"default": "local/m"}, trials=4)

    assert report["trials"]["passed"] == 4, trials["sale"]["cause"]
    assert [turn.get("text", turn.get("name")) for turn in trials["sale"]["record"]["turns"]] == [
        *("Hello", "What do you need?", "Sell one.", "sell", "Sold.", "Thanks ###STOP###")
    ]
    requests = stack.target.requests
    assert [each.method for each in requests] == ["PUT", "GET", "POST", "POST", "GET"] * 4
    assert (requests[7].path, requests[7].headers["cookie"]) == ("/threads/t%2F2/messages", "n=2")
    assert requests[7].body == {"query": {"text": "Hello"}, "temperature": 0.5}
    assert "cookie" not in requests[5].headers
    assert Decimal(report["cost_usd"]) == Decimal("0.08") + billed(stack.model.requests)
    assert report["steps"]["agent"]["served_models"] == ["b42"]

    _, trials = run(service, shop_cases(service, input="Hello"), "shop")
    assert trials["sale"]["category"] == "no_change"


def test_the_caps_end_a_conversation_and_the_budget_a_job_once_the_cost_is_reported(stack):
    service, stack.target.handler = stack.service, Shop()
    talk = shop_cases(service, customer="You never stop.")
    for caps, requests in (({"steps": 2}, 2), ({"usd": "0.005"}, 1)):
        _, trials = run(service, talk, "shop", models={"default": "local/m"}, caps=caps)
        record = trials["sale"]["record"]
        assert ([record["failure"]["cap"]], record["steps"]) == (list(caps), requests)
    report, _ = run(service, shop_cases(service), "shop", trials=6, budget_usd="0.015")
    assert (report["stop"]["kind"], report["cost_usd"], report["trials"]["skipped"]) == ("budget", "0.02", 4)


def test_an_outage_is_an_error_and_no_credential_is_kept(stack):
    service, busy = stack.service, iter([Raw(503), Raw(429)])
    stream = {"Content-Type": "text/event-stream"}

    def handler(asked):
        echo = f"{asked.headers['authorization']} {asked.headers['x-gate']}"
        events = "".join(f"data: {json.dumps({'reply': letter})}\n\n" for letter in echo)
        if asked.case == "hangs":
            time.sleep(2.5)
        return {
            "busy": next(busy, {"reply": "yes"}) if asked.case == "busy" else None,
            "crashes": Raw(500, echo),
            "drops": Drop(),
            "html": Raw(200, "<html>Sign in</html>"),
            "other-shape": {"detail": echo},
            "breaks-off": Raw(200, f"{events}event: error\ndata: {echo}\n\n", stream),
            "closes": Unframed(200, 'data: {"reply": "Let me"}\n\n', stream),
            "null": {"reply": None},
            "apologises": {"reply": "Sorry, try again later.", "error": "the model timed out"},
            "moved": Raw(307, headers={"Location": "/elsewhere"}),
            "declines": Raw(422, echo),
            "echoes": {"reply": echo, "cost_usd": -1},
            "streams": Raw(200, events, stream),
        }.get(asked.case, {"reply": "yes"})

    stack.target.handler = handler
    errors = ("hangs", "crashes", "drops", "html", "other-shape", "breaks-off", "moved")
    errors += ("closes", "null", "apologises")
    down = ok(job(service, service.questions(1), "down"))["id"]
    # By itself, as among the others its refusals could be part of an outage.
    _, patient = run(service, named_cases(service, "busy"))
    report, trials = run(service, named_cases(service, *errors, "declines", "echoes", "streams"))
    trials |= patient

    assert {name: (trial["status"], trial["category"]) for name, trial in trials.items()} == {
        **dict.fromkeys(errors, ("error", "target")),
        "busy": ("passed", None),
        "declines": ("failed", "crashed"),
        **dict.fromkeys(("echoes", "streams"), ("failed", "wrong_answer")),
    }
    assert (report["complete"], trials["busy"]["attempts"], trials["echoes"]["cost_usd"]) == (False, 1, None)
    assert "timed out after 2 s" in trials["hangs"]["cause"]
    assert "nothing at '/reply'" in trials["other-shape"]["cause"]
    sessions = Counter(each.session for each in stack.target.requests if each.case == "crashes")
    # A try that fails together with two other cases is put down to an outage, and is not one of the three.
    assert (set(sessions.values()), len(sessions) >= 3) == ({1}, True)
    assert {each.path for each in stack.target.requests} == {"/chat"}
    stopped = service.finish(down)
    assert (stopped["stop"]["kind"], stopped["trials"]["skipped"], stopped["cost_usd"]) == ("outage", 1, None)

    stack.target.handler = lambda asked: Raw(401, asked.headers["authorization"])
    report, _ = run(service, service.questions(1))
    assert (report["status"], report["stop"]["kind"]) == ("stopped", "bad_key")
    assert report["errors"] == {"target": 1}
    kept = service.everything_kept()
    assert {trials[name]["record"]["output"] for name in ("echoes", "streams")} == {"Bearer [key] [key]"}
    assert [word for word in (SECRET, SECOND_SECRET, stack.target.url) if word in kept] == []


@pytest.mark.parametrize("fault", [Raw(503), Raw(502), Raw(500), Drop()], ids=["503", "502", "500", "drop"])
def test_a_job_waits_for_a_service_that_is_down(stack, fault):
    stack.target.handler = lambda asked: fault
    job_id = ok(job(stack.service, stack.service.questions(8), "plain"))["id"]
    eventually(lambda: (stack.service.job(job_id)["waiting"] or {}).get("stops_at"))
    stack.target.handler = lambda asked: {"reply": "yes"}
    assert stack.service.finish(job_id)["trials"]["passed"] == 8


def test_a_conversation_that_always_finds_the_service_down_at_one_turn_ends_as_an_error(stack):
    turns = Counter()

    def handler(asked):
        turns[asked.session] += 1
        return {"reply": "And?"} if turns[asked.session] == 1 else Raw(503)

    stack.target.handler, stack.model.handler = handler, lambda seen: "Go on."
    case = {"id": "a", "input": "Hello", "customer": "You chat.", "expected": {"reply_contains": ["yes"]}}
    test_set = stack.service.push("stuck", {"cases.jsonl": jsonl([case])})
    report, _ = run(stack.service, test_set, models={"default": "local/m"})
    assert (report["status"], report["errors"]) == ("finished", {"target": 1})


def test_a_service_that_takes_one_request_at_a_time_is_not_blamed_for_our_queue(stack):
    stack.target.handler = one_at_a_time(0.4, lambda asked: {"reply": "yes"})
    _, trials = run(stack.service, stack.service.questions(16))
    assert {trial["status"] for trial in trials.values()} == {"passed"}
    assert median(trial["seconds"] for trial in trials.values()) < 2 * 0.4


def test_a_tool_call_that_is_streamed_in_pieces_is_graded_whole(stack):
    pieces = [{"name": "sell", "arguments": ""}, {"arguments": '{"cou'}, {"arguments": 'nt": 3}'}]
    deltas = [*({"tool_calls": [{"index": 0, "function": each}]} for each in pieces), {"content": "Sold."}]
    events = "".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas)
    stack.target.handler = lambda asked: Unframed(
        200, f"{events}data: [DONE]\n\n", {"Content-Type": "text/event-stream"}
    )
    expected = {"required_calls": [{"name": "sell", "arguments": {"count": 3}}]}
    _, trials = run(stack.service, shop_cases(stack.service, expected=expected), "streaming")
    assert trials["sale"]["status"] == "passed", trials["sale"]["cause"]


def test_a_service_is_not_scored_on_what_its_request_has_no_place_for(stack):
    service = stack.service
    chat = [{"role": role, "content": "Sell one."} for role in ("user", "assistant", "user")]
    stack.target.handler = Shop()
    _, trials = run(service, shop_cases(service, input=chat), "shop")
    assert "no place for the case's earlier messages" in trials["sale"]["cause"]
    report, trials = run(service, service.questions(1), "down", {"prompt": "Say: {{ input }}"})
    assert "no place for a prompt" in trials["q0"]["cause"]
    assert (report["errors"], stack.target.requests) == ({"target": 1}, [])


def test_a_reset_that_does_not_restore_the_state_is_an_error(stack):
    shop = stack.target.handler = Shop()
    shop.state, shop.resets = {"stock": {"nails": 4}}, False
    report, trials = run(stack.service, shop_cases(stack.service), "shop")
    assert (report["errors"], trials["sale"]["calls"]) == ({"target": 1}, [])
    assert "'/stock/nails' differs" in trials["sale"]["cause"]


def test_after_a_cancelled_request_a_shared_state_is_left_to_settle_before_the_next_reset(stack):
    service, shop, cancelled = stack.service, Shop(), threading.Event()

    def handler(asked):
        if asked.method == "POST" and not cancelled.is_set():
            cancelled.wait(60)
            time.sleep(1)
            late.append(shop.threads)
        return shop(asked)

    late, stack.target.handler = [], handler
    first = ok(job(service, shop_cases(service), "shop"))["id"]
    eventually(lambda: len(stack.target.requests) == 3)
    second = ok(job(service, shop_cases(service), "shop"))["id"]
    service.act(first, "cancel")
    cancelled.set()
    assert (service.finish(second)["trials"]["passed"], late) == (1, [1])


def test_a_job_names_only_a_target_that_its_project_may_use_for_cases_that_it_can_show(stack):
    service, questions = stack.service, stack.service.questions(1)

    def refusal(*arguments, **fields):
        response = job(service, *arguments, **fields)
        assert response.status_code == 422
        return response.json()["detail"]

    assert "did you mean 'plain'" in refusal(questions, "plane")
    assert refusal(questions, "private").endswith("known: down, plain, shop, streaming")
    assert "target/private" not in service.http.get("/v1/providers").text
    assert "takes only another target" in refusal(questions, models={"agent": "local/m"})
    assert "provider/model" in refusal(questions, models={"agent": f"target/{stack.target.url}"})
    assert "only an `http` step" in refusal(questions, models={"default": "target/plain"})
    assert "no `read_state` hook" in refusal(shop_cases(service))
    assert "no `reply.tool_calls`" in refusal(
        shop_cases(service, expected={"forbidden_calls": [{"name": "sell"}]})
    )
    assert "'customer' has no model" in refusal(shop_cases(service, customer="You want a nail."), "shop")
    with_url = {"pipeline.yaml": f"steps: [{{name: agent, http: '{stack.target.url}'}}]"}
    assert "not a URL" in service.upload("deployed", with_url, "pipelines").json()["detail"]
    assert stack.target.requests == []


def test_a_job_swaps_the_target_and_a_step_fills_a_prompt_and_holds_the_reply_to_its_schema(stack):
    service = stack.service
    stack.target.handler = lambda asked: {
        "reply": json.dumps({"heard": asked.body["message"]}),
        "cost_usd": "0.25",
    }
    step = {"name": "agent", "http": "down", "prompt": "Say: {{ input }}", "schema": "s.json"}
    files = {"pipeline.yaml": json.dumps({"steps": [step]}), "s.json": '{"required": ["heard"]}'}
    case = {"input": "hi", "expected": {"reply_contains": ["Say: hi"]}}
    report = service.run(
        service.push("form", {"cases.jsonl": jsonl([case])}),
        pipeline=service.push("form", files, "pipelines"),
        models={"agent": "target/plain"},
    )
    [trial] = service.details(report["job_id"])
    assert (trial["status"], report["cost_usd"]) == ("passed", "0.25"), trial["cause"]
    assert trial["record"]["output"] == {"heard": "Say: hi"}


def test_a_program_reaches_an_allowed_host_and_its_model_and_the_request_is_logged(stack):
    service = stack.service
    source = f"""
import json, os
from urllib.request import urlopen

def respond(messages):
    body = json.dumps({{"model": "m", "messages": messages}}).encode()
    urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(urlopen("{stack.host.url}/answer"))
"""
    files = {"pipeline.yaml": "steps: [{name: agent, entrypoint: 'agent:respond'}]", "agent.py": source}
    report = service.run(service.questions(1), pipeline=service.push("online", files, "pipelines"))
    [trial] = service.details(report["job_id"])
    assert (trial["status"], len(stack.model.requests)) == ("passed", 1), trial["cause"]
    [request] = trial["record"]["runs"][0]["requests"]
    assert (request["method"], request["host"], request["port"]) == ("CONNECT", "127.0.0.2", stack.host.port)
    [logged] = [line for line in service.logs().splitlines() if "a program asked for a host" in line]
    assert report["job_id"] in logged


def test_trials_that_wait_for_a_target_leave_room_for_other_jobs_and_a_dead_workers_place_is_freed(stack):
    service, shop, going_on = stack.service, Shop(), threading.Event()

    def handler(asked):
        if len(stack.target.requests) == 3:
            going_on.wait(60)
            return Drop()
        return shop(asked)

    stack.target.handler = handler
    queued = ok(job(service, shop_cases(service), "shop", trials=9))["id"]
    eventually(lambda: len(stack.target.requests) == 3)
    assert service.run(service.questions(2))["trials"]["passed"] == 2
    assert (service.job(queued)["progress"]["queued"] > 0, len(stack.target.requests)) == (True, 3)

    for worker in service.workers:
        worker.kill()
    going_on.set()
    service.start_worker()
    assert service.finish(queued)["trials"]["passed"] == 9
