"""The pages of jobs and trials, and the HTML report, in real Chromium."""

import json
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from api.web.formats import percent
from api.web.job_figures import QUICK_TRIALS
from orchestrator.access.caller import Caller
from orchestrator.database.engine import connect, snapshot
from orchestrator.jobs.queries import get_job
from orchestrator.reports.headline import read_headline
from orchestrator.reports.store import get_report
from tests.beds.browser import MARKUP, assert_stays_text, overflows
from tests.model_server import Raw, Say
from tests.service import TOKEN, jsonl, ok
from trialyard.cli.app import app

pytestmark = pytest.mark.slow

PATIENCE = 90_000
TOOLS = f"""
def add(state, note: str):
    state["count"] += 1
    state["note"] = note
    return {MARKUP!r}
"""
LETTER = f"From ACME   Ltd.\n> Please deliver to\n> Hull. {MARKUP}"
PIPELINE = """
steps:
  - {name: read, prompt: "Read: {{ input }}"}
  - {name: fill, prompt: "Fill: {{ steps.read }}"}
"""


def agent(seen):
    """In the case `MARKUP` its second trial adds twice. `outage` meets a provider that is down."""
    if seen.case == "outage":
        return Raw(500, {"error": {"message": MARKUP}})
    turn = sum(message["role"] == "assistant" for message in seen.messages)
    if turn == 0:
        return Say(tool_calls=[("add", {"note": "first"})])
    if turn == 1 and seen.case in (MARKUP, "secret-case") and seen.trial == 1:
        return Say(tool_calls=[("add", {"note": MARKUP})])
    return f"Done. {MARKUP}"


def clerk(seen):
    if seen.step == "read":
        return f"A letter. {MARKUP}"
    if seen.step == "judge":
        blank = dict.fromkeys(("field", "expected", "actual"))
        return json.dumps(blank | {"reason": MARKUP, "verdict": "pass", "category": "incomplete"})
    form = {
        "supplier": {"value": "Acme Ltd", "quote": "acme ltd"},
        "site": {"value": "Hull", "quote": "deliver to Hull"},
    }
    return json.dumps(form | ({"site": {"value": MARKUP, "quote": "to Leeds"}} if seen.trial else {}))


@pytest.fixture(scope="module")
def ran(_shared):
    model, service = _shared
    case = {"input": f"Add one. {MARKUP}", "expected": {"changes": {"/count": 1, "/note": "first"}}}
    cases = [
        case | {"id": "steady", "tags": ["calm"]},
        case | {"id": "outage"},
        case | {"id": MARKUP, "tags": [MARKUP]},
        case | {"id": "secret-case", "tags": ["secret-tag"], "holdout": True},
    ]
    environment = {"environment/tools.py": TOOLS, "environment/state.json": '{"count": 0, "note": ""}'}
    fields = {"supplier": "Acme Ltd", "site": "Hull"}
    judge = {"type": "judge", "condition": MARKUP}
    letter = {"id": MARKUP, "input": LETTER, "expected": {"fields": fields, "graders": [judge]}}
    with model.lent(lambda seen: agent(seen) if seen.step == "agent" else clerk(seen)):
        adding = service.push("paged-agent", {"cases.jsonl": jsonl(cases)} | environment)
        gate = {"min_pass_hat_k": {"1": 0.9}}
        jobs = {
            "agent": service.submit(adding, trials=2, min_graded=0.5, labels={"note": MARKUP}, gate=gate),
            "held_out": service.submit(adding, trials=2, holdout="include"),
            "form": service.submit(
                service.push("paged-form", {"cases.jsonl": jsonl([letter])}),
                pipeline=service.push("paged", {"pipeline.yaml": PIPELINE}, "pipelines"),
                models={"default": "local/m", "judge": "claude/m"},
                trials=2,
            ),
        }
        reports = {name: service.finish(job_id) for name, job_id in jobs.items()}
    trials = {
        (name, trial["case_id"], trial["index"]): trial["id"]
        for name, job_id in jobs.items()
        for trial in service.trials(job_id)
    }
    return SimpleNamespace(**jobs, reports=reports, trials=trials)


def token_of(service, role):
    with service.client_with(role) as client:
        return client.headers["Authorization"].removeprefix("Bearer ")


def cases_shown(page):
    return page.locator(".grid bdi").all_text_contents()


def write_report(service, job_id, file):
    variables = {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
    return CliRunner().invoke(app, ["report", job_id, "--html", str(file)], env=variables)


def test_a_reader_goes_from_sign_in_to_a_failing_trials_difference(service, ran, browser):
    browser.goto(f"{service.url}/jobs?test_set=paged-agent")
    browser.get_by_label("Token").fill(token_of(service, "viewer"))
    browser.keyboard.press("Enter")
    browser.locator(f'a[href="/jobs/{ran.agent}"]').click()

    rate = ran.reports["agent"]["pass_hat_k"]["1"]
    expect(browser.locator(".tile").first).to_contain_text(
        f"75% 95% interval {percent(rate['low'])} to {percent(rate['high'])}", timeout=PATIENCE
    )
    assert "4 of 6 graded, 2 errors" in browser.locator("#rates h2").inner_text()
    assert "Gate failed" in browser.locator("#figures").inner_text()
    assert browser.locator("#title button").count() == 0
    assert cases_shown(browser) == [MARKUP, "outage", "steady"]

    browser.wait_for_load_state()
    browser.locator("a.cell").nth(2).focus()
    for key in ("ArrowUp", "ArrowRight", "Enter"):
        browser.keyboard.press(key)
    browser.wait_for_url(f"**/trials/{ran.trials['agent', MARKUP, 1]}")

    difference = browser.locator(".card").first.locator(".difference", has_text="/count")
    assert difference.locator(".side .text").all_inner_texts() == ["1", "2"]
    assert browser.locator(".turn.tool b").all_inner_texts() == ["add", "add"]

    browser.get_by_role("link", name="Read beside a passing trial").click()
    browser.wait_for_url("**/beside/*")
    assert browser.locator(".shared > summary").inner_text() == "2 turns the same in both"
    failing, passing = browser.locator(".parting + .pair > div").all()
    assert (failing.locator(".tool").count(), passing.locator(".tool").count()) == (1, 0)


def test_what_people_and_models_wrote_stays_text_and_fits_a_phone(service, ran, signed_in):
    page = signed_in(service)
    paths = ["/jobs?test_set=paged-agent", f"/trials/{ran.trials['agent', 'outage', 0]}"]
    for name in ("agent", "form"):
        passing, failing = (ran.trials[name, MARKUP, index] for index in (0, 1))
        paths += [f"/jobs/{getattr(ran, name)}", f"/trials/{failing}", f"/trials/{passing}/beside/{failing}"]

    for path in paths:
        assert page.goto(path).status == 200
        assert_stays_text(page)
        assert not overflows(page), path


def test_filters_narrow_the_cases_and_are_in_the_address(service, ran, signed_in):
    page = signed_in(service)
    page.goto(f"/jobs/{ran.agent}")
    page.locator("[name=tag]").select_option(MARKUP)
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url("**tag=*")

    assert cases_shown(page) == [MARKUP]
    assert page.locator(".tile > b").first.inner_text() == "50%"
    assert_stays_text(page)
    [failure] = ran.reports["agent"]["failures"]
    for query, wanted in {
        "status=error": ["outage"],
        f"category={failure}": [MARKUP],
        f"category={failure}&status=passed": [],
        "passing=always": ["steady"],
        "passing=never": [],
        "case=steady&revision=1": ["steady"],
    }.items():
        assert page.goto(f"/jobs/{ran.agent}?{query}").status == 200
        assert cases_shown(page) == wanted, query
    for query, status in {"status=odd": 422, "page=0": 422, "revision=9": 404, "case=%00": 422}.items():
        assert page.request.get(f"/jobs/{ran.agent}?{query}").status == status, query


def test_a_pipelines_trial_shows_its_fields_quotes_and_steps(service, ran, signed_in):
    page = signed_in(service)
    page.goto(f"/jobs/{ran.form}")
    assert "not checked" in page.locator("#judges").inner_text()
    assert page.locator(".fields tbody th").all_inner_texts() == ["site", "supplier", "All fields"]

    page.goto(f"/trials/{ran.trials['form', MARKUP, 0]}")

    assert page.locator(".source").text_content() == LETTER
    assert page.locator(".source mark").all_text_contents() == ["ACME   Ltd", "deliver to\n> Hull"]
    assert page.locator(".sent .text").all_text_contents() == [f"Read: {LETTER}", f"Fill: A letter. {MARKUP}"]

    page.goto(f"/trials/{ran.trials['form', MARKUP, 1]}")
    worst = page.locator(".marks tbody tr").first.inner_text()
    assert worst.startswith("site")
    assert "not in the input" in worst
    assert page.locator(".source mark").all_text_contents() == ["ACME   Ltd"]


def test_held_out_trials_are_for_admins_and_a_job_for_its_project(service, ran, signed_in):
    secret, steady = (ran.trials["held_out", case, 1] for case in ("secret-case", "steady"))
    admin, runner = signed_in(service).request, signed_in(service, token_of(service, "runner")).request
    with service.client_with("admin", "elsewhere") as client:
        outsider = signed_in(service, client.headers["Authorization"].removeprefix("Bearer ")).request

    assert "secret-case" in admin.get(f"/jobs/{ran.held_out}").text()
    assert admin.get(f"/trials/{secret}").status == 200
    assert "secret-" not in runner.get(f"/jobs/{ran.held_out}").text()
    assert "No case matches" in runner.get(f"/jobs/{ran.held_out}?tag=secret-tag").text()
    for path in (f"/trials/{secret}", f"/trials/{steady}/beside/{secret}"):
        assert runner.get(path).status == 404
    assert admin.get(f"/trials/{steady}/beside/{secret}").status == 422
    assert "secret-" not in service.http.get(f"/v1/jobs/{ran.held_out}/report/html").text
    for path in (f"/jobs/{ran.agent}", f"/jobs/{ran.agent}/progress", f"/trials/{steady}"):
        assert outsider.get(path).status == 404
    assert ran.agent not in outsider.get("/jobs").text()


@pytest.mark.parametrize("name", ["agent", "form"])
def test_the_html_report_stands_alone(service, ran, browser, tmp_path, name):
    file, asked = tmp_path / "report.html", []
    assert write_report(service, getattr(ran, name), file).exit_code == 0
    browser.on("request", lambda request: asked.append(request.url))

    browser.goto(file.as_uri())

    assert asked == [file.as_uri()]
    assert_stays_text(browser)
    assert browser.locator("script, a[href]:not([href^='#'])").count() == 0
    assert browser.locator(".cell").first.evaluate("cell => cell.offsetWidth") == 22, (
        "its styles were refused"
    )
    browser.locator("a.cell.failed").click()
    expect(browser.locator("section:target")).to_contain_text("Expected", timeout=PATIENCE)


def test_a_running_job_is_followed_cancelled_resumed_and_retried(service, model, signed_in):
    released, mended = threading.Event(), threading.Event()

    def answer(seen):
        if seen.case == "q1":
            released.wait(120)
            return "yes" if mended.is_set() else Raw(500)
        return "yes"

    model.handler = answer
    job_id = service.submit(service.questions(2, "followed"))
    page = signed_in(service, token_of(service, "runner"))
    page.goto(f"/jobs/{job_id}")
    try:
        expect(page.locator("#progress")).to_contain_text("1 passed", timeout=PATIENCE)
        assert page.request.post(f"/jobs/{job_id}/cancel").status == 403
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#figures")).to_contain_text("Incomplete: 1 of 2", timeout=PATIENCE)
        page.get_by_text("Run the rest").click()
        page.get_by_role("button", name="Run them").click()
        expect(page.locator("#cancel")).to_be_visible(timeout=PATIENCE)
        page.evaluate("window.unreloaded = true")
    finally:
        released.set()

    retry = page.get_by_role("button", name="Retry 1 error")
    expect(retry).to_be_visible(timeout=PATIENCE)
    assert page.evaluate("window.unreloaded")
    mended.set()
    retry.click()
    expect(page.locator("#progress")).to_contain_text("2 passed", timeout=PATIENCE)

    page.get_by_role("link", name="revision 2").click()
    expect(page.locator("#progress")).to_contain_text("1 error", timeout=PATIENCE)


def test_a_large_job_shows_its_cases_first_and_a_page_at_a_time(service, signed_in):
    cases = QUICK_TRIALS // 1000 + 1
    job_id = service.submit(service.questions(cases, "many"), trials=1000)
    service.act(job_id, "cancel")
    page = signed_in(service)

    first = page.goto(f"/jobs/{job_id}").text()

    assert "Levels of cases" not in first
    expect(page.locator("#setup")).to_contain_text("Levels of cases", timeout=PATIENCE)
    assert cases_shown(page) == ["q0", "q1"]
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**page=2*")
    assert cases_shown(page) == ["q2", "q3"]


def test_the_headline_of_a_large_job_is_counted_as_its_report_is(service, ran):
    engine, caller = connect(service.database_url), Caller("default", "admin", "test")
    for job_id in (ran.agent, ran.held_out, ran.form):
        with snapshot(engine) as db:
            headline = vars(read_headline(db, caller, get_job(db, caller, job_id)))
        report = get_report(engine, caller, job_id)
        assert headline == {name: getattr(report, name) for name in headline}
    engine.dispose()


def test_an_erased_trial_says_so_and_shows_nothing_of_its_case(service, signed_in):
    case = {"id": "gone", "input": "A letter from Mrs Private.", "expected": {"answer": "Mrs Private"}}
    job_id = service.run(service.push("erasable", {"cases.jsonl": jsonl([case])}))["job_id"]
    [trial] = service.trials(job_id)
    pages = signed_in(service).request
    assert "Mrs Private" in pages.get(f"/trials/{trial['id']}").text()

    ok(service.http.post("/v1/test-sets/erasable/erasures", json={"case_id": "gone", "reason": "Asked."}))

    report = service.http.get(f"/v1/jobs/{job_id}/report/html")
    for text in (pages.get(f"/trials/{trial['id']}").text(), report.text):
        assert "An admin erased this case" in text
        assert "Mrs Private" not in text


@pytest.mark.parametrize("removal", ["erasure", "retention"])
def test_a_job_that_has_lost_transcripts_offers_only_a_new_job(service, model, signed_in, removal):
    model.handler = lambda seen: Raw(500) if seen.case == "q1" else "yes"
    job_id = service.run(service.questions(2, removal))["job_id"]
    pages = signed_in(service).request
    assert "Retry 1 error" in pages.get(f"/jobs/{job_id}").text()

    if removal == "erasure":
        ok(service.http.post("/v1/test-sets/erasure/erasures", json={"case_id": "q0", "reason": "Asked."}))
    else:
        service.sql("INSERT INTO dropped_jobs (job_id) VALUES (%s)", job_id)

    text = pages.get(f"/jobs/{job_id}").text()
    assert f"/jobs/{job_id}/retry" not in text
    assert "Run again" in text
