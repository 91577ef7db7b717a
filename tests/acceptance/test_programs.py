"""A team's own program as a step, through the whole stack."""

import itertools
import json
import textwrap
import threading
import time
from decimal import Decimal

import pytest

from tests.model_server import ModelServer, Raw, Say
from tests.service import KEY, adding, billed, eventually, jsonl, ok

pytestmark = pytest.mark.slow

# Importing an SDK takes seconds, and all that these programs need of one is a POST.
CLIENT = """
import http.client, json, os

def post(url, body, headers={}, method="POST"):
    _, _, host, path = url.split("/", 3)
    connection = http.client.HTTPConnection(host)
    connection.request(method, "/" + path, json.dumps(body), headers)
    return json.loads(connection.getresponse().read() or "null")

def chat(messages, model="gpt-4o", headers={}, **more):
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    body = {"model": model, "messages": messages, **more}
    reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return reply["choices"][0]["message"] if "choices" in reply else {"content": reply["error"]["message"]}

def ask(*arguments, **more):
    return chat(*arguments, **more)["content"]

def at_once(count, text="Hi"):
    from concurrent.futures import ThreadPoolExecutor
    return list(ThreadPoolExecutor(count).map(ask, [text] * count))

def give(output):
    with open(os.environ["TRIALYARD_OUTPUT"], "w") as file:
        json.dump(output, file)
"""
COMMAND = {"command": ["python3", "agent.py"]}


def program(service, source, step=COMMAND, **files):
    files = {
        "pipeline.yaml": json.dumps({"steps": [{"name": "solve"} | step]}),
        "client.py": CLIENT,
        "agent.py": "from client import *\n" + textwrap.dedent(source),
        **files,
    }
    return service.push("program", files, "pipelines")


def run(service, source, step=COMMAND, test_set=None, **fields):
    report = service.run(test_set or service.questions(1), pipeline=program(service, source, step), **fields)
    [trial] = service.details(report["job_id"])
    return trial, report


def one_case(service, files=None, **case):
    return service.push("program", {"cases.jsonl": jsonl([{"id": "a"} | case])} | (files or {}))


def test_a_call_is_marked_by_header_name_or_map_and_the_job_chooses_its_model(service, model):
    source = """
        question = json.load(open(os.environ["TRIALYARD_INPUT"]))
        ask(question, "gpt-4o", {"X-Trialyard-Step": "plan"}, temperature=1, max_tokens=9000)
        ask(question, "plan", max_tokens=20)
        ask(question, "gpt-4o", temperature=1)
        print(ask(question, headers={"X-Trialyard-Step": "judge"}))
        give(ask(question, "any-other"))
    """
    step = COMMAND | {"steps": ["plan"], "models": {"gpt-4o": "act"}}
    plan = {"model": "claude/m", "max_tokens": 50, "temperature": 0}
    trial, report = run(service, source, step, models={"default": "local/m", "plan": plan})

    assert trial["status"] == "passed", trial["cause"]
    assert [(r.step, r.wire, r.model, r.max_tokens, r.body.get("temperature")) for r in model.requests] == [
        ("plan", "anthropic", "m", 50, 0),
        ("plan", "anthropic", "m", 20, 0),
        ("act", "openai", "m", 16_300, 1),
        ("solve", "openai", "m", 16_300, None),
    ]
    assert {name: report["steps"][name]["calls"] for name in report["steps"]} == {
        "plan": 2,
        "act": 1,
        "solve": 1,
    }
    assert Decimal(report["cost_usd"]) == billed(model.requests)
    assert "gives this program no step 'judge'" in trial["record"]["runs"][0]["log"]


@pytest.mark.parametrize(
    ("then", "ending"),
    [
        ("raise SystemExit(1)", ("error", "unsupported_setting")),
        ("give('no')", ("error", "unsupported_setting")),
        ("give(ask('Hi'))", ("passed", None)),
        ("ask('Hi'); raise SystemExit(1)", ("failed", "crashed")),
    ],
)
def test_a_setting_that_the_model_lacks_is_not_the_model_s_failure(service, model, then, ending):
    trial, _ = run(service, f"ask('Hi', seed=1)\n{then}", models={"default": "claude/m"})
    assert (trial["status"], trial["category"]) == ending
    assert ending[0] == "passed" or "seed" in trial["cause"]


@pytest.mark.parametrize(
    ("refused", "ending"),
    [
        ("ask('Sure?', logprobs=True)", ("error", "unsupported_setting")),
        ("ask('Sure?', top_k=5)", ("error", "unsupported_setting")),
        ("ask('Sure?', temprature=0)", ("failed", "crashed")),
        ("ask([{'role': 'usr', 'content': 'Sure?'}])", ("failed", "crashed")),
        ("ask('Hi' * 8_000_000)", ("error", "unsupported_setting")),
        ("ask([{'content': 'Hi'}])", ("failed", "crashed")),
        ("ask([])", ("failed", "crashed")),
        ("ask('Hi', max_tokens='many')", ("failed", "crashed")),
        ("ask('Hi', temperature=-1)", ("failed", "crashed")),
        ("ask('Hi', headers={'X-Trialyard-Step': 'absent'})", ("failed", "crashed")),
    ],
)
def test_a_crash_after_a_refusal_is_an_error_if_the_limit_was_ours(service, refused, ending):
    trial, _ = run(service, f"try: {refused}\nexcept OSError: pass\nask('Hi'); raise SystemExit(1)")
    assert (trial["status"], trial["category"]) == ending, trial["cause"]


@pytest.mark.parametrize(
    ("reply", "then"),
    [
        (Say('{"answer": "ye', stop="length"), "give(json.loads(ask('Hi')))"),
        (Say('{"answer": "ye', stop="length"), "open(os.environ['TRIALYARD_OUTPUT'], 'w').write(ask('Hi'))"),
        (Say(thinking="Let me see."), "give(json.loads(ask('Hi')))"),
    ],
)
def test_a_program_that_fails_on_a_cut_reply_or_on_thinking_alone_was_truncated(service, model, reply, then):
    model.handler = lambda seen: reply
    trial, _ = run(service, then, models={"default": "claude/m"})
    assert (trial["status"], trial["category"]) == ("failed", "truncated"), trial["cause"]


def test_models_are_compared_for_a_step_within_a_program(service, model):
    model.handler = lambda seen: "no" if seen.body.get("seed") else "yes"
    spec = {
        "test_set": service.questions(2),
        "pipeline": program(service, "ask('Hi'); give(ask('Hi', 'act'))", COMMAND | {"steps": ["act"]}),
        "models": {"default": "local/m"},
        "candidates": {"act": [{"model": "local/m", "seed": 1}]},
        "requirements": {"min_accuracy": 0.3},
        "budget_usd": 5,
    }
    address = f"/v1/comparisons/{ok(service.http.post('/v1/comparisons', json=spec))['id']}"
    eventually(lambda: ok(service.http.get(address))["status"] != "running")
    assert ok(service.http.get(address))["status"] == "finished"
    [(job, step)] = {(seen.job, seen.step) for seen in model.requests if seen.body.get("seed")}
    assert (step, {trial["status"] for trial in service.trials(job)}) == ("act", {"failed"})


@pytest.mark.parametrize("source", ["while True: ask('Hi')", "at_once(20); give('yes')"])
def test_a_program_stops_at_its_step_cap(service, model, source):
    trial, _ = run(service, source, caps={"steps": 5})
    assert (trial["status"], trial["record"]["failure"]["cap"]) == ("failed", "steps")
    assert len(model.requests) == trial["record"]["steps"] == 5


@pytest.mark.parametrize("source", ["while True: ask('Hi')", "at_once(20); give('yes')"])
def test_a_program_stops_at_its_cost_cap_with_no_overspend(service, model, source):
    model.handler = lambda seen: time.sleep(0.1) or Say("yes", output_tokens=1000)
    models = {"default": {"model": "local/m", "max_tokens": 1000}}
    trial, report = run(service, source, models=models, caps={"usd": "0.055"})
    assert (trial["status"], trial["record"]["failure"]["cap"]) == ("failed", "usd"), trial["cause"]
    assert Decimal("0.05") < billed(model.requests) == Decimal(report["cost_usd"]) <= Decimal("0.055")
    assert [seen.max_tokens for seen in model.requests[:5]] == [1000] * 5


def test_calls_made_at_once_count_their_time_once(service, model):
    together = threading.Barrier(20, timeout=30)
    model.handler = lambda seen: (together.wait(), time.sleep(1.5), "yes")[-1]
    # This provider states its concurrency. One that does not is sent a single call at first.
    models = {"default": {"model": "impatient/m", "max_tokens": 100}}
    trial, _ = run(service, "give(at_once(20)[0])", models=models, caps={"seconds": 20})
    assert trial["status"] == "passed", trial["cause"]
    assert trial["record"]["seconds"] >= 1.5
    assert sum(call["latency_ms"] for call in trial["calls"]) >= 30_000


@pytest.mark.parametrize("resumes", [False, True])
def test_calls_made_at_once_count_their_time_once_though_we_send_them_in_turn(service, model, resumes):
    def handler(seen):
        if "Last" not in str(seen.messages):
            return time.sleep(0.5) or "yes"
        return Raw(503) if resumes and len(model.requests) < 12 + 5 else "yes"

    model.handler = handler
    # Two at a time, these take 3 s.
    trial, _ = run(service, "at_once(12); give(ask('Last'))", model="narrow/m", caps={"seconds": 2.5})
    assert (trial["status"], trial["attempts"] > 1) == ("passed", resumes), trial["cause"]


def test_a_program_that_never_ends_meets_its_time_cap_and_keeps_its_log(service):
    trial, _ = run(
        service, "print('x' * 100_000, 'stuck')\nimport time; time.sleep(600)", caps={"seconds": 3}
    )
    [solve] = trial["record"]["runs"]
    assert (trial["record"]["failure"]["cap"], solve["seconds"]) == ("seconds", 3)
    assert (len(solve["log"]), solve["log"][-6:]) == (16_000, "stuck\n")


def test_an_outage_is_not_graded_whatever_the_program_does_about_it(service, model):
    model.handler = lambda seen: Raw(503)
    trial, _ = run(service, "try: ask('Hi')\nexcept Exception: pass\ngive('yes')", model="impatient/m")
    assert (trial["status"], trial["category"]) == ("skipped", "outage")


def test_a_later_attempt_is_answered_from_the_journal_and_a_wait_for_a_retry_is_not_counted(service, model):
    tries, numbers = itertools.count(), itertools.count()

    def handler(seen):
        if "Last" not in str(seen.messages):
            return str(next(numbers))
        return (
            Raw(503, headers={"Retry-After": "4"} if turn == 3 else {})
            if (turn := next(tries)) < 4
            else "yes"
        )

    model.handler = handler
    trial, _ = run(service, "print(sorted(at_once(3))); give(ask('Last'))", caps={"seconds": 4})
    # The second attempt probes the outage, and meets the last 503.
    assert (trial["status"], trial["attempts"], next(numbers)) == ("passed", 3, 3), trial["cause"]
    assert (trial["record"]["steps"], trial["record"]["runs"][0]["log"]) == (4, "['0', '1', '2']\n")


@pytest.mark.parametrize("then", ["raise", "give('Please try later.')"])
def test_a_program_that_gives_up_on_a_call_that_is_being_retried_has_not_failed(service, model, then):
    tries = itertools.count()
    model.handler = lambda seen: "yes" if next(tries) else Raw(429, headers={"Retry-After": "4"})
    source = f"import socket; socket.setdefaulttimeout(2)\ntry: give(ask('Hi'))\nexcept OSError: {then}"
    trial, _ = run(service, source)
    assert (trial["status"], trial["attempts"]) == ("passed", 2), trial["cause"]


def test_a_program_that_gives_up_on_a_customer_in_an_outage_has_not_failed(service, model):
    tries = itertools.count()
    model.handler = lambda seen: "Add one" if next(tries) else Raw(429, headers={"Retry-After": "3"})
    source = """
        import socket; socket.setdefaulttimeout(2)
        give(post(os.environ["TRIALYARD_CUSTOMER_URL"], {"text": None}))
        post(os.environ["TRIALYARD_TOOLS_URL"] + "/add", {})
    """
    trial, _ = run(service, source, COMMAND, service.counter(input=None, customer="You want one added."))
    assert (trial["status"], trial["attempts"]) == ("passed", 2), trial["cause"]


IMPATIENT = "import socket; socket.setdefaulttimeout(0.5)\n"


def test_a_program_that_crashes_on_its_own_timeout_on_a_slow_model_is_an_error(service, model):
    model.handler = lambda seen: time.sleep(2) or "yes"
    trial, _ = run(service, IMPATIENT + "give(ask('Hi'))")
    assert (trial["status"], trial["category"], len(model.requests)) == ("error", "provider", 1)
    assert "longer timeout" in trial["cause"]


def test_one_slow_call_among_quick_ones_is_answered_from_the_journal_in_another_attempt(service, model):
    model.handler = lambda seen: time.sleep(3 * ("Last" in str(seen.messages))) or "yes"
    trial, _ = run(service, "ask('First')\n" + IMPATIENT + "give(ask('Last'))")
    assert (trial["status"], trial["attempts"], len(model.requests)) == ("passed", 2, 2), trial["cause"]


def test_a_programs_own_bug_beside_a_call_in_flight_is_still_its_failure(service, model):
    model.handler = lambda seen: time.sleep(2 if "Slow" in str(seen.messages) else 0.3) or "yes"
    source = """
        import threading, time
        ask("Quick")
        threading.Thread(target=ask, args=["Slow"], daemon=True).start()
        time.sleep(0.5)
        {}["key"]
    """
    trial, _ = run(service, source)
    assert (trial["status"], trial["category"]) == ("failed", "crashed"), trial["cause"]


def test_a_program_that_gives_up_in_our_queue_on_every_call_gets_to_its_end(own_service):
    paced = """
        [providers.paced]
        kind = "openai"
        base_url = "{url}/v1"
        requests_per_minute = 20
        prices.m = {{input = 1, output = 1}}
    """
    with ModelServer(lambda seen: "yes") as model:
        _, service = own_service(model.handler, paced.format(url=model.url))
        source = IMPATIENT + "give([ask(str(number)) for number in range(5)][-1])"
        trial, _ = run(service, source, models={"default": "paced/m"})
    assert (trial["status"], len(model.requests)) == ("passed", 5), trial["cause"]
    assert trial["attempts"] > 3


def test_cancelling_ends_a_program_whose_calls_are_in_flight(service, model):
    model.handler = lambda seen: time.sleep(0.2) or "yes"
    job = service.submit(
        service.questions(1), pipeline=program(service, "while True: at_once(3)"), caps={"steps": 9999}
    )
    eventually(lambda: model.requests)
    service.act(job, "cancel")
    assert service.finish(job)["trials"]["skipped"] == 1
    eventually(lambda: not service.sandboxes())


@pytest.mark.parametrize(
    ("source", "step", "cause"),
    [
        (
            "print('no database')",
            COMMAND,
            "without writing its output to $TRIALYARD_OUTPUT; its log ends: no database",
        ),
        ("give('yes'); {}['key']", COMMAND, "KeyError: 'key'"),
        ("open(os.environ['TRIALYARD_OUTPUT'], 'w').write('yes')", COMMAND, "is not JSON"),
        ("", {"command": ["node", "agent.js"]}, "'node' could not be started in the sandbox"),
        (
            "def respond(): import absent",
            {"entrypoint": "agent:respond"},
            'call last):\n  File "/tmp/program/work/agent.py"',
        ),
    ],
)
def test_a_program_that_gives_no_output_fails_with_the_end_of_its_log(service, source, step, cause):
    trial, _ = run(service, source, step)
    assert trial["status"] == "failed"
    assert cause in trial["cause"]


@pytest.mark.parametrize(("beyond", "refused"), [(0, False), (1, True)])
def test_a_program_s_output_has_at_most_8_mb(service, beyond, refused):
    source = f"""open(os.environ["TRIALYARD_OUTPUT"], "w").write('"yes"'.ljust({(8 << 20) + beyond}))"""
    trial, _ = run(service, source)
    refusal = ("failed", "invalid_output", "its output has more than 8,388,608 bytes")
    ending = (trial["status"], trial["category"], trial["cause"])
    assert ending == (refusal if refused else ("passed", None, None))


def test_a_program_gets_the_variables_that_its_step_gives(service):
    trial, _ = run(service, "give(os.environ['REGION'])", COMMAND | {"env": {"REGION": "eu"}})
    assert trial["record"]["output"] == "eu"


def test_a_program_finds_no_key_and_no_expected_answer_in_its_variables_or_on_its_disk(service):
    source = """
        import re
        wanted = re.compile(b"sk-tes[t]-4f|xylophon[e]-77|marke[r]-of-the-search")
        found = []
        for top in ("/bundle", "/tmp", "/trialyard"):
            for folder, _, names in os.walk(top):
                for name in names:
                    found += wanted.findall(open(f"{folder}/{name}", "rb").read())
        give({"variables": dict(os.environ), "found": [each.decode() for each in found]})
    """
    test_set = one_case(service, input="marker-of-the-search", expected={"answer": "xylophone-77"})
    stray = {"cases.jsonl": jsonl([{"input": "Hi", "expected": {"answer": "xylophone-77"}}])}
    [trial] = service.details(service.run(test_set, pipeline=program(service, source, **stray))["job_id"])
    seen = trial["record"]["output"]
    assert seen["found"] == ["marker-of-the-search"]
    assert seen["variables"]["OPENAI_API_KEY"] == "no-key-is-needed"
    assert KEY not in str(seen)
    assert "xylophone" not in str(seen)


def test_an_entrypoint_is_called_for_each_turn_of_the_customer_and_keeps_its_memory(service, model):
    lines = iter(["Hello", "Add one", "Thanks ###STOP###"])
    model.handler = lambda seen: next(lines)
    source = """
        heard = []
        async def respond(text, history):
            heard.append(text)
            if "Add" in text:
                post(os.environ["TRIALYARD_TOOLS_URL"] + "/add", {})
            return f"{'+'.join(heard)} after {len(history)}"
    """
    test_set = service.counter(input=None, customer="You want one added.")
    trial, _ = run(service, source, {"entrypoint": "agent:respond"}, test_set)
    assert trial["status"] == "passed", trial["cause"]
    assert [turn.get("text", turn.get("name")) for turn in trial["record"]["turns"]] == [
        *("Hello", "Hello after 0", "Add one", "add", "Hello+Add one after 2", "Thanks ###STOP###"),
        "Hello+Add one+Thanks after 4",
    ]


def test_the_environment_is_in_another_sandbox_and_serves_its_tools_over_mcp(service):
    source = """
        def rpc(method, **params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return post(os.environ["TRIALYARD_MCP_URL"], message)["result"]
        assert rpc("initialize", protocolVersion="2025-03-26")["protocolVersion"] == "2025-03-26"
        assert not os.path.exists("/bundle/environment")
        listed = post(os.environ["TRIALYARD_TOOLS_URL"], None, method="GET")["tools"]
        names = [tool["name"] for tool in rpc("tools/list")["tools"] + listed]
        wrong = rpc("tools/call", name="add", arguments={"n": 2})
        give([names, wrong["isError"], rpc("tools/call", name="add")])
    """
    trial, _ = run(service, source, test_set=service.counter())
    assert trial["status"] == "passed", trial["cause"]
    added = {"content": [{"type": "text", "text": "added"}], "isError": False}
    assert trial["record"]["output"] == [["add", "look"] * 2, True, added]


@pytest.mark.parametrize(
    ("expected", "category"),
    [
        ({"required_calls": [{"name": "add"}], "reply_contains": ["Done"]}, None),
        ({"required_calls": [{"name": "look"}]}, "missing_call"),
        ({"forbidden_calls": [{"name": "add"}]}, "forbidden_call"),
    ],
)
def test_calls_to_a_programs_own_tools_are_graded_from_the_journal(service, model, expected, category):
    model.handler = adding
    source = """
        def respond(messages):
            tools = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
            while (reply := chat(messages, tools=tools)).get("tool_calls"):
                [call] = reply["tool_calls"]
                messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": "1"}]
            return reply["content"]
    """
    step = {"entrypoint": "agent:respond", "tools": "own"}
    trial, _ = run(service, source, step, service.counter(expected=expected))
    assert trial["category"] == category, trial["cause"]
    assert [turn.get("text", turn.get("result")) for turn in trial["record"]["turns"]] == [
        "Add one.",
        "1",
        "Done.",
    ]


@pytest.mark.parametrize(
    ("source", "category"),
    [
        ("stock['nails'] -= 1; open('note.txt', 'w').write('sold')", None),
        ("stock['nails'] -= 1", "skipped_change"),
        ("stock['nails'] -= 1; del stock['glue']; open('note.txt', 'w').write('sold')", "unwanted_change"),
        ("stock['nails'] = float('nan')", "invalid_output"),
    ],
)
def test_the_files_that_a_program_leaves_are_its_end_state(service, source, category):
    files = {
        "test-set.yaml": "environment: {own_tools: []}",
        "environment/state.json": '{"stock.json": {"nails": 5, "glue": 1}}',
    }
    changes = {"/stock.json/nails": 4, "/note.txt": "sold"}
    test_set = one_case(service, files, input="Sell a nail.", expected={"changes": changes})
    source = f"stock = json.load(open('stock.json'))\n{source}\njson.dump(stock, open('stock.json', 'w'))"
    trial, _ = run(service, source, COMMAND | {"leaves": ["stock.json", "note.txt"]}, test_set)
    assert trial["category"] == category, trial["cause"]


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_job_is_refused_if_nobody_would_read_what_its_program_changes(service, has_tools):
    own = {"test-set.yaml": "environment: {own_tools: [add]}", "environment/state.json": '{"count": 0}'}
    if has_tools:
        test_set, step = service.counter(), COMMAND | {"tools": "own"}
    else:
        test_set, step = one_case(service, own, input="Add none.", expected={"changes": {}}), COMMAND
    spec = {"test_set": test_set, "pipeline": program(service, "", step), "models": {"default": "local/m"}}
    refused = service.http.post("/v1/jobs", json=spec)
    assert refused.status_code == 422
    assert "with `database` or `leaves`" in refused.json()["detail"]
