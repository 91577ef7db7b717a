"""The review loop in real Chromium."""

import os
import re

import pytest
from playwright.sync_api import expect

from orchestrator.access.caller import Caller
from orchestrator.database.engine import connect
from orchestrator.reviews.candidates import Provenance, propose
from orchestrator.testsets.cases import Case
from tests import phones
from tests.acceptance.test_candidates import ORDER, Desk
from tests.acceptance.test_reviews import MODELS, judge
from tests.acceptance.test_scenarios import PROOFS, levels, play
from tests.beds.browser import MARKUP, assert_stays_text, overflows, screenshots
from tests.service import jsonl, ok

pytestmark = pytest.mark.heavy
expect.set_options(timeout=30_000)


@pytest.fixture
def desk(service):
    return Desk(service)


@pytest.fixture
def page(service, signed_in):
    return signed_in(service)


def check(page, name):
    assert_stays_text(page)
    assert not overflows(page)
    if folder := os.environ.get("SCREENSHOTS"):
        screenshots(page, folder, name, ("narrow-dark", "wide-light"))


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


def test_a_candidate_is_settled_and_accepted_into_a_new_version(desk, page):
    desk.push()
    late = {"site": "Hull", "account": "AC-2291", f"pallets {MARKUP}\n": 48}
    body = {"confirmed": {"supplier": "Acme"} | late, "proposed": {"supplier": "Acme", "site": MARKUP}}
    flagged = ok(desk.post(f"{ORDER} {MARKUP}", id=MARKUP, **body))["id"]
    twin = desk.ready(f"{ORDER} {MARKUP} Thanks.")
    desk.ready("Is the depot open on Sundays?")
    drafted = Case(id="drafted", input=f"Who signs? {MARKUP}", expected={"answer": MARKUP})
    engine = connect(desk.service.database_url)
    with engine.begin() as db:
        source = Provenance("draft", drafted_by="local/m", note=MARKUP)
        draft = propose(db, Caller("default", "runner", "drafter"), desk.name, drafted, source).id
    engine.dispose()

    page.goto(f"/candidates?test_set={desk.name}")
    check(page, "candidates")
    boxes = page.get_by_role("checkbox", name="Accept candidate").all()
    assert [(box.is_enabled(), box.is_checked()) for box in boxes] == [
        (False, False),
        (True, False),
        (True, True),
        (True, False),
    ]
    press(page, f"#{flagged}", "link")
    check(page, "candidate")
    expect(page.get_by_role("link", name=f"Candidate {twin}")).to_be_visible()
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    for field, way in (("site", "Uncertain"), ("account", "Blank"), ("pallets", "Derived")):
        page.get_by_role("group", name=field).get_by_label(way).press("Space")
    press(page, "Settle")
    check(page, "settled")
    press(page, "Accept into a new version")
    expect(page.get_by_role("status")).to_contain_text(f"{desk.name}@2 has 2 cases")
    assert list(desk.cases(2)[1]["expected"]["fields"].values()) == [
        "Acme",
        {"uncertain": ["Hull"]},
        None,
        {"derived": 48},
    ]
    assert len(desk.cases(1)) == 1

    page.goto(f"/candidates/{twin}")
    expect(page.get_by_text("The case <")).to_be_visible()
    page.get_by_label("Reason for rejecting").fill(MARKUP)
    press(page, "Reject")
    check(page, "rejected")
    press(page, "Reopen")
    page.goto(f"/candidates/{draft}")
    expect(page.get_by_text("Model-labelled")).to_be_visible()
    check(page, "draft")
    press(page, desk.name, "link")
    page.get_by_label(f"Accept candidate {draft}").check()
    press(page, "Accept the ticked")
    assert [case["input"][:3] for case in desk.cases(3)] == ["Zen", "Acm", "Is ", "Who"]
    page.goto(f"/candidates/{draft}")
    expect(page.get_by_text("Model-labelled")).to_have_count(0)


def test_blind_labels_measure_a_judge_and_a_wrong_one_becomes_a_case(desk, service, model, page):
    model.handler = lambda seen: judge(seen) if seen.step == "judge" else MARKUP
    graders = [{"type": "judge", "condition": text} for text in (f"Is polite. {MARKUP}", "Names a day.")]
    cases = [
        {"id": f"q{n}", "input": f"When is delivery {n}?", "expected": {"graders": graders}} for n in (1, 2)
    ]
    job_id = service.run(service.push(desk.name, {"cases.jsonl": jsonl(cases)}), models=MODELS)["job_id"]
    page.goto(f"/review?test_set={desk.name}")
    expect(page.get_by_text("No judge has been checked")).to_be_visible()
    press(page, "Queue")
    press(page, "Start reviewing", "link")

    for _ in cases:
        assert not re.search(f"passed|failed|JUDGE-SAYS|/trials/|{job_id}", page.content())
        if "delivery 1" in page.content():
            check(page, "blind")
            press(page, "Right")
            expect(page.get_by_text("JUDGE-SAYS").first).to_be_visible()
        else:
            page.get_by_label("None of them").press("Enter")
            page.get_by_label("Note").fill(MARKUP)
            press(page, "the agent's fault")
            expect(page.get_by_role("alert")).to_contain_text("which of the 2 conditions")
            expect(page.get_by_label("Note")).to_have_value(MARKUP)
            page.get_by_label("Names a day.").check()
            press(page, "the agent's fault")
            check(page, "labelled")
            wrong = page.url
        expect(page.get_by_text("they disagree")).to_be_visible()
        expect(page.get_by_role("link", name=re.compile("Next|Back to"))).to_be_focused()
        with page.expect_navigation():
            page.keyboard.press("Enter")

    agreements = {"Is polite.": "50%", "Names a day.": "0%"}
    for condition, share in agreements.items():
        expect(page.get_by_role("article").filter(has_text=condition).locator("dd b").first).to_have_text(
            share
        )
    page.goto(f"/review?test_set={desk.name}&status=labelled")
    check(page, "judges")

    page.goto(wrong)
    press(page, "Make it a candidate")
    page.get_by_text("Edit the case").click()
    editor = page.get_by_label("The case, as JSON")
    stricter = editor.input_value().replace('"expected": {', '"expected": {"reply_contains": ["Monday"],')
    editor.fill(stricter + "</textarea>" + MARKUP)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")
    expect(editor).to_have_value(stricter + "</textarea>" + MARKUP)
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    check(page, "editing")
    editor.fill(stricter)
    press(page, "Save")
    press(page, "Accept into a new version")
    revised = desk.cases(2)[1]
    assert (revised["expected"]["reply_contains"], revised["likely_wrong"]["output"]) == (["Monday"], MARKUP)


def test_reviewing_a_scenario_validates_it_and_a_viewer_only_reads(desk, service, model, page, signed_in):
    model.handler = play(
        lambda seen: [("refuel", {"gb": 2, "note": MARKUP}), ("upgrade", {}), *PROOFS["airplane"]]
    )
    version = service.push(desk.name, phones.files([phones.CASES[2] | {"id": MARKUP}], policy_md=MARKUP))
    service.run(version)
    live = {"input": [{"role": "user", "content": MARKUP}], "output": {"said": MARKUP}, "rate": 1}
    ok(service.http.post(f"/v1/test-sets/{desk.name}/replies", json=live))
    page.goto(f"/review?test_set={desk.name}")
    page.get_by_label("Drawn").select_option("per_case")
    press(page, "Queue")
    check(page, "queue")
    press(page, "Start reviewing", "link")
    check(page, "live")
    page.get_by_role("link", name="Skip", exact=True).click()
    expect(page.get_by_text("customer's tool")).to_be_visible()
    check(page, "scenario")

    with service.client_with("viewer") as client:
        viewer = signed_in(service, client.headers["Authorization"].removeprefix("Bearer "))
    viewer.goto(page.url)
    expect(viewer.get_by_text("What happened")).to_be_visible()
    expect(viewer.locator("main button")).to_have_count(0)
    form = {"csrf": viewer.locator("[name=csrf]").input_value(), "answer": "right"}
    assert viewer.request.post(f"{page.url}/label", form=form).status == 403
    assert page.request.post(f"{page.url}/label", form=form).status == 403

    assert levels(service, version) == {MARKUP: "solvable"}
    press(page, "the agent's fault")
    assert levels(service, version) == {MARKUP: "validated"}
