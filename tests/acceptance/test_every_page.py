"""Every link of the web app leads to a page, whatever has become of the jobs and cases behind it."""

import html
import json
import re
import threading
from contextlib import ExitStack
from decimal import Decimal
from types import SimpleNamespace

import pytest

from orchestrator.database.engine import connect
from orchestrator.numerals import usd
from orchestrator.retention import dropping
from tests import broadband
from tests.acceptance.test_retention import age
from tests.model_server import Raw, Say
from tests.people import Person, within
from tests.service import COUNTER_TOOLS, adding, eventually, jsonl, ok

pytestmark = pytest.mark.slow

PROJECT = "crawled"
HIDDEN = "kept-back"
JUDGE = {"type": "judge", "condition": "It is polite."}
STEPS = """
steps:
  - {name: read, prompt: "Read: {{ input }}"}
  - {name: fill, when: "steps.read != 'stop'", prompt: "Fill: {{ steps.read }}", schema: form.json}
"""


def form_case(name, given, **more):
    fields = {"site": "Hull", "items": [{"what": "nails"}], "date": None, "day": {"any_of": ["Mon", "Tue"]}}
    expected = {"fields": fields, "graders": [JUDGE], "steps": {"read": {"answer": "go"}}}
    return {"id": name, "input": given, "expected": expected, "tags": [name]} | more


FORMS = [
    form_case("text", "Nails to Hull on Mon, from Mrs Private of Long Lane."),
    form_case("object", {"items": "nails", "keys": "Hull on Mon"}, origin="synthetic"),
    form_case("chat", [{"role": "user", "content": "Nails to Hull on Mon."}]),
    form_case("a/../b?c#d", "Nails to Hull on Mon, and quickly."),
    form_case("outage", "Nails to Hull on Mon, if you are up."),
    {
        "id": HIDDEN,
        "input": f"{HIDDEN} input",
        "expected": {"fields": {HIDDEN: "absent"}, "graders": [JUDGE | {"condition": HIDDEN}]},
        "tags": [HIDDEN],
        "holdout": True,
    },
]
CHORES = [
    {"id": "talk", "customer": "You want one more.", "expected": {"actions": [{"name": "add"}]}},
    {
        "id": "rules",
        "input": "Add one.",
        "setup": [{"path": "/count", "value": 5}],
        "expected": {"changes": {"/count": 6}, "forbidden_calls": ["look"], "reply_contains": ["Done"]},
    },
    {"id": "broken", "input": "Add.", "expected": {"actions": [{"name": "add", "arguments": {"x": 1}}]}},
    {
        "id": HIDDEN,
        "input": HIDDEN,
        "expected": {"actions": [{"name": "add", "arguments": {HIDDEN: 1}}]},
        "holdout": True,
    },
]


def answer(seen):
    if seen.case == "outage":
        return Raw(500)
    if seen.step == "customer":
        return "###STOP###" if len(seen.messages) > 2 else "Add one."
    if seen.step == "agent":
        return adding(seen, looks=seen.trial)
    if seen.step == "judge":
        said = {"reason": "Rude.", "field": "site", "expected": "a kinder word", "actual": "Hull"}
        return json.dumps(said | {"verdict": "fail" if seen.trial else "pass", "category": "incomplete"})
    if seen.step == "read":
        return "stop" if (seen.case, seen.trial) == ("chat", 1) else "go"
    if (seen.case, seen.trial) == ("object", 1):
        return Say('{"site": "Hu', stop="length")
    return json.dumps(
        {"site": {"value": "Hull", "quote": "Hull"}, "items": [{"what": "nails"}], "day": "Mon"}
    )


@pytest.fixture(scope="module")
def world(_shared):
    model, service = _shared
    with within(service, PROJECT), model.lent(answer):
        ok(service.http.put(f"/v1/projects/{PROJECT}", json={"monthly_budget_usd": None}))
        service.push("forms", {"cases.jsonl": jsonl(FORMS)})
        service.push("forms", {"cases.jsonl": jsonl([*FORMS, form_case("new", "Nails to Hull on Tue.")])})
        service.push("two", {"pipeline.yaml": STEPS, "form.json": '{"type": "object"}'}, "pipelines")
        environment = {"environment/tools.py": COUNTER_TOOLS, "environment/state.json": '{"count": 0}'}
        service.push("chores", {"cases.jsonl": jsonl(CHORES)} | environment)
        filling = {"pipeline": "two", "trials": 2, "min_graded": 0.5, "gate": {"min_pass_hat_k": {"1": 0.9}}}
        jobs = {
            "forms": service.submit("forms@1", holdout="include", follow_up=1, **filling),
            "dropped": service.submit("forms@1", **filling),
            "held_out": service.submit("forms@1", holdout="only", **filling),
            "outage": service.submit("forms@1", cases=["outage"], **filling),
            "penniless": service.submit("forms@1", budget_usd=0, **filling),
            "chores": service.submit(
                "chores", "local/unpriced", trials=2, holdout="include", budget_usd="unlimited"
            ),
        }
        drafting = {"test_set": "forms", "examples": ["Asked, and done."], "model": "local/m"}
        jobs["draft"] = ok(service.http.post("/v1/drafts", json=drafting))["id"]
        nightly = {
            "test_set": "forms",
            "pipeline": "two",
            "models": {"default": "local/unpriced"},
            "budget_usd": "unlimited",
        }
        for name in ("idle", "unpriced"):
            ok(service.http.post("/v1/schedules", json={"name": name, "cron": "0 3 1 1 *", "job": nightly}))
        jobs["night"] = ok(service.http.post("/v1/schedules/unpriced/run"))["id"]
        ok(service.http.post("/v1/builds", json=broadband.spec(tools=broadband.TOOLS[:1], budget_usd=0)))
        for job_id in jobs.values():
            service.finish(job_id)
        service.act(jobs["forms"], "regrade", test_set="forms@2")
        service.finish(jobs["forms"])
        for name in ("forms", "dropped", "chores"):
            service.act(jobs[name], "reviews", per_case=2)
        reply = {"input": {"items": [1]}, "output": None, "rate": 1}
        ok(service.http.post("/v1/test-sets/forms/replies", json=reply))
        for review in ok(service.http.get("/v1/reviews", params={"limit": 100}))["items"][::2]:
            wrong = {"verdict": "wrong", "fault": "agent"}
            ok(service.http.post(f"/v1/reviews/{review['id']}/label", json=wrong))
            ok(service.http.post(f"/v1/reviews/{review['id']}/candidate"))
    with ExitStack() as stack:
        people = {role: Person(service, stack, role, PROJECT) for role in ("viewer", "runner", "admin")}
        yield SimpleNamespace(**people, jobs=jobs)


def crawl(person):
    """Each page that links lead to, but only one of those that differ in nothing but a filter's value."""
    pages, shapes, waiting = {}, {"/"}, ["/"]
    for path in waiting:
        pages[path] = person.http.get(path)
        for link in map(html.unescape, re.findall(r'href="(/(?!static)[^"#]*)', pages[path].text)):
            shape = re.sub(r"=[^&]*|(?<=/beside/)\d+|(?<=/compare/)\w{16}", "", link)
            if shape not in shapes:
                shapes.add(shape)
                waiting.append(link)
    return pages


def test_spend_that_leaves_out_calls_of_unknown_price_is_a_lower_bound(world):
    rows = re.findall(r"<tr>.*?</tr>", world.viewer.read("/schedules"), re.S)[1:]
    assert [re.search(r'"num">(.*)</td>', row)[1] for row in rows] == ["$0.00", "at least $0.00"]
    assert "This month: at least $0.00." in world.viewer.read("/")
    assert "left out, in 2 jobs." in world.viewer.read("/")


def test_a_judges_difference_is_shown_on_a_field_that_matched(world):
    only = {"case_id": "a/../b?c#d"}
    trials = ok(world.viewer.api.get(f"/v1/jobs/{world.jobs['forms']}/trials", params=only))
    page = world.viewer.read(f"/trials/{trials['items'][1]['id']}")
    [difference] = re.findall(r'<div class="difference">.*?</h3>(.*?)class="marks"', page, re.S)
    assert re.sub(r"<[^>]*>?", " ", difference).split() == [
        "Expected",
        "a",
        "kinder",
        "word",
        "Actual",
        "Hull",
    ]


def test_the_overview_shows_what_a_project_spent_on_builds_alone(service):
    with within(service, "only-builds"), ExitStack() as stack:
        build = ok(service.http.post("/v1/builds", json=broadband.spec(tools=broadband.TOOLS[:1])))
        path = f"/v1/builds/{build['id']}"
        eventually(lambda: ok(service.http.get(path))["status"] not in ("queued", "running"))
        cost = Decimal(ok(service.http.get(path))["cost_usd"])

        page = Person(service, stack, "viewer", "only-builds").read("/")

    assert cost > 0
    assert f'<p class="figure">{usd(cost)}' in page


def test_every_link_leads_to_a_page_that_shows_nothing_held_out_or_erased(service, model, world):
    admin, released = world.admin.api, threading.Event()
    assert "Mrs Private" in world.runner.read("/test-sets/forms/versions/1")
    for name, case_id in (("forms", "text"), ("forms.examples", "example-1")):
        ok(admin.post(f"/v1/test-sets/{name}/erasures", json={"case_id": case_id, "reason": "Asked."}))
    age(service, 40, world.jobs["dropped"])
    ok(admin.put("/v1/retention", json={"transcript_days": 30}))
    engine = connect(service.database_url)
    dropping.drop_due(engine)
    engine.dispose()
    model.handler = lambda seen: released.wait(500) and "stop"
    job = {"test_set": "forms", "pipeline": "two", "models": {"default": "local/m"}, "cases": ["new"]}
    job_ids = [*world.jobs.values(), ok(admin.post("/v1/jobs", json=job))["id"]]
    try:
        pages = crawl(world.runner)
        pages |= {job_id: admin.get(f"/v1/jobs/{job_id}/report/html") for job_id in job_ids}
    finally:
        admin.post(f"/v1/jobs/{job_ids[-1]}/cancel")
        released.set()

    refused = [path for path, page in pages.items() if page.status_code != 200]
    assert [path for path in refused if "cannot be compared" not in pages[path].text] == []
    assert [path for path, page in pages.items() if re.search(f"{HIDDEN}|Mrs Private", page.text)] == []
    seen = "".join(page.text for page in pages.values())
    reached = (
        "An admin erased",
        "retention period",
        "Not graded yet",
        "Is it right?",
        "side by side",
    )
    assert [words for words in reached if words not in seen] == []
