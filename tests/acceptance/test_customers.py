"""The simulated customer, through the whole service."""

import json
from pathlib import Path

import pytest

from tests import phones
from tests.model_server import Say
from tests.service import jsonl

RECORDINGS = Path(__file__).parent / "recordings"


def test_the_customer_has_the_same_tools_on_every_call_and_cannot_use_them_to_open(service, model):
    def eager(seen):
        if seen.step == "agent":
            return "Goodbye."
        opening = [Say(tool_calls=[("toggle_airplane", {})]), "No signal.", "###STOP###"]
        return opening[[message["role"] for message in seen.messages].count("assistant")]

    model.handler = eager
    report = service.run(service.push("eager", phones.files(phones.CASES[:1])))
    calls = [seen.body for seen in model.requests if seen.step == "customer"]
    assert len({json.dumps(body["tools"]) for body in calls}) == 1
    assert [body.get("tool_choice") for body in calls] == ["none", "none", None]
    assert report["failures"] == {"unhealthy": 1}


def test_a_released_recording_of_a_customer_with_tools_replays(service):
    lines = (RECORDINGS / "customer-with-tools.jsonl").read_text()
    recording = service.push("released", {"released.jsonl": lines}, "recordings")
    report = service.run(service.push("toggled", phones.files(phones.CASES[:1])), f"replay/{recording}")
    assert report["trials"]["passed"] == 1, report["error_causes"]


PROGRAM = """
import json, os, urllib.request

def post(url, body):
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))

def respond(message):
    if message == "Yes, go ahead.":
        return post(os.environ["TRIALYARD_TOOLS_URL"] + "/add", {})["result"]
    for text in ("Sort this: " + message, message):
        request = {"model": "m", "messages": [{"role": "user", "content": text}]}
        reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", request)
    return reply["choices"][0]["message"]["content"]
"""
ENTRYPOINT = "steps: [{name: agent, entrypoint: 'agent:respond'}]"
THEN_A_SUMMARY = "steps: [{name: agent, kind: agent}, {name: summary, prompt: 'Add one? Say.'}]"


def leaving_with(words):
    """The agent asks first, adds one on a yes, and takes a look before it answers anything else."""

    def handler(seen):
        last = seen.messages[-1]
        if seen.step == "customer":
            return f"{words} ###STOP###"
        if last["role"] == "tool":
            return "Done."
        if last["content"] == "Yes, go ahead.":
            return Say(tool_calls=[("add", {})])
        if last["content"] == "Great.":
            return Say(tool_calls=[("look", {})])
        return "Shall I?" if "Add one" in last["content"] else "You are welcome."

    return handler


def pipeline_of(service, definition):
    files = {"pipeline.yaml": definition, "agent.py": PROGRAM}
    return {"pipeline": service.push("talking", files, "pipelines")} if definition else {}


def replayed(service, report, test_set, **fields):
    lines = service.http.get(f"/v1/jobs/{report['job_id']}/recording").text
    recording = service.push("talked", {"talked.jsonl": lines}, "recordings")
    return service.run(test_set, f"replay/{recording}", **fields)


@pytest.mark.parametrize("definition", [None, ENTRYPOINT])
def test_the_agent_gets_a_turn_on_a_yes_that_comes_with_the_stop_mark(service, model, definition):
    model.handler = leaving_with("Yes, go ahead.")
    test_set, fields = service.counter(customer="You want one added."), pipeline_of(service, definition)
    report = service.run(test_set, **fields)
    [trial] = service.details(report["job_id"])
    assert trial["status"] == "passed", trial["cause"]
    last = "added" if definition else "Done."
    turns = [turn.get("text", turn.get("name")) for turn in trial["record"]["turns"]]
    assert turns == ["Add one.", "Shall I?", "Yes, go ahead. ###STOP###", "add", last]
    assert trial["record"]["output"] == last
    assert [seen.step for seen in model.requests].count("customer") == 1
    assert replayed(service, report, test_set, **fields)["trials"]["passed"] == 1


@pytest.mark.parametrize(
    ("definition", "words", "cap", "steps"),
    [
        (None, "Thanks!", 1, 1),
        (None, "Thanks!", 9, 2),
        (None, "Great.", 2, 2),
        (ENTRYPOINT, "Thanks!", 3, 3),
        (ENTRYPOINT, "Thanks!", 9, 4),
        (THEN_A_SUMMARY, "Thanks!", 2, 2),
    ],
)
def test_a_goodbye_costs_a_finished_trial_neither_its_cap_nor_its_answer(
    service, model, definition, words, cap, steps
):
    model.handler = leaving_with(words)
    test_set = service.counter(customer="You only ask.", expected={"answer": "Shall I?"})
    fields = pipeline_of(service, definition)
    report = service.run(test_set, caps={"steps": cap}, **fields)
    [trial] = service.details(report["job_id"])
    assert (trial["status"], trial["record"]["steps"]) == ("passed", steps), trial["cause"]
    assert replayed(service, report, test_set, **fields)["trials"]["passed"] == 1


@pytest.mark.parametrize(
    ("words", "last", "category"),
    [
        ("Thanks, bye.", Say(thinking="Nothing to add"), None),
        ("Thanks, bye.", Say(stop="context_length_exceeded"), None),
        ("And the other one?", Say(thinking="Nothing to add"), "truncated"),
    ],
)
def test_a_reply_to_a_goodbye_that_runs_out_of_room_fails_nothing(service, model, words, last, category):
    leaving = leaving_with(words)
    model.handler = lambda seen: last if words in str(seen.messages[-1]) else leaving(seen)
    report = service.run(service.counter(customer="You only ask.", expected={"answer": "Shall I?"}))
    [trial] = service.details(report["job_id"])
    assert trial["category"] == category, trial["cause"]
    assert words in str(model.requests[-1].messages[-1])


def test_a_task_of_tau_bench_ends_at_the_stop_mark(service, model):
    agreeing = leaving_with("Yes, go ahead.")
    model.handler = lambda seen: "Add one." if len(seen.messages) == 2 else agreeing(seen)
    task = {"instruction": "You want one added.", "actions": [{"name": "add", "kwargs": {}}]}
    files = {
        "tasks.json": json.dumps([task]),
        "environment/tools.py": "def add(state): state['count'] = 1",
    }
    assert service.run(service.push("tau", files))["failures"] == {"no_change": 1}
    assert [seen.step for seen in model.requests] == ["customer", "agent", "customer"]


@pytest.mark.parametrize("definition", [None, ENTRYPOINT])
def test_a_replay_ends_where_its_recording_does(service, definition):
    calls = [{"step": "agent", "content": "Shall I?"}] * (2 if definition else 1)
    calls.append({"step": "customer", "content": "Yes, go ahead. ###STOP###"})
    lines = jsonl([{"case": "c0", "trial": 0, "calls": calls}])
    recording = service.push("short", {"short.jsonl": lines}, "recordings")
    test_set = service.counter(customer="You want one added.")
    report = service.run(test_set, f"replay/{recording}", **pipeline_of(service, definition))
    assert report["failures"] == {"no_change": 1}
