"""The overview, schedules, alerts, comparisons, gates, test sets and the form that starts a job."""

import html
import json
import re
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx2
import pytest
from typer.testing import CliRunner

from orchestrator.alerts.links import pages_of
from orchestrator.alerts.views import Alert
from tests.beds.browser import MARKUP, assert_stays_text, overflows
from tests.model_server import Raw, Say
from tests.people import Person, within
from tests.service import eventually, jsonl, ok
from trialyard import Client
from trialyard.cli.app import app
from trialyard.embedded.address import Address

pytestmark = pytest.mark.slow

PROJECT = "dashboard"
RULE = f"cases.{MARKUP}.min_pass_hat_k.1"
SECRET = "kept-back"
JOB = {
    "test_set": "orders@1",
    "pipeline": "clerk",
    "models": {"default": "local/m"},
    "labels": {"by": MARKUP},
}
PIPELINE = {"pipeline.yaml": "steps: [{name: fill, schema: form.json}]", "form.json": '{"type": "object"}'}


def order(case_id, item="nails", **more):
    expected = {"fields": {"item": item, "site": None}}
    return {"id": case_id, "input": f"Send {item}. {MARKUP}", "expected": expected, "tags": [MARKUP]} | more


def clerk(seen, *, worse=False):
    """It misses q0. On a bad day it gets only that one, and invents a site for the rest."""
    if worse or seen.body.get("seed"):
        form = {"item": "nails", "site": None if seen.case == "q0" else f"Paris {MARKUP}"}
    else:
        form = {"item": None if seen.case == "q0" else "nails", "site": None}
    return Say(json.dumps(form), input_tokens=50, output_tokens=5 if seen.body.get("seed") else 50)


def at(path, **query):
    return f"{path}?{urlencode({'project': PROJECT} | query)}"


@pytest.fixture(scope="module")
def world(_shared):
    model, service = _shared
    first = [order(MARKUP), *(order(f"q{n}") for n in range(7)), order(SECRET, holdout=True)]
    second = [order(MARKUP, "bolts"), *first[2:-1], order(".."), order(SECRET, "rivets", holdout=True)]
    floor = {"min_pass_hat_k": {"1": 0.9}}
    gate = floor | {"baseline": "main", "shared_cases": True, "cases": {MARKUP: floor}}

    def night(handler):
        model.handler = handler
        return service.finish(ok(service.http.post("/v1/schedules/nightly/run"))["id"])["job_id"]

    with within(service, PROJECT), model.lent(clerk):
        service.push("orders", {"cases.jsonl": jsonl(first), "test-set.yaml": "# one\nname: orders\n"})
        files = {"cases.jsonl": jsonl(second), "test-set.yaml": f"# {MARKUP}\nname: orders\n"}
        service.push("orders", files | {f"{SECRET}.py": "ITEM = 'rivets'\n"})
        service.push("clerk", PIPELINE, "pipelines")
        service.counter(2)
        ok(service.http.post("/v1/schedules", json={"name": "nightly", "cron": "0 3 1 1 *", "job": JOB}))
        good = [night(clerk) for _ in range(6)][-1]
        night(lambda seen: Raw(401, {"error": {"message": "no such key"}}))
        bad = night(lambda seen: clerk(seen, worse=True))
        model.handler = clerk
        service.act(good, "promote")
        settings = {"models": {"fill": {"model": "local/m", "seed": 1}}, "gate": gate, "trials": 2}
        settings |= {"follow_up": 1, "caps": {"steps": 7, "usd": "0.25"}, "budget_usd": 3, "min_graded": 0.9}
        settings |= {"labels": {"by": MARKUP, "build": "007", "lines": " a\r\n b: ", "flag": "true"}}
        gated = ok(service.http.post("/v1/jobs", json=JOB | settings | {"holdout": "include"}))["id"]
        later = ok(service.http.post("/v1/jobs", json=JOB | {"test_set": "orders@2", "labels": {}}))["id"]
        choosing = {"candidates": {"fill": [{"model": "local/m", "seed": 1}]}, "budget_usd": 5}
        choosing |= {"requirements": {"min_accuracy": 0.6, "max_inventions": 0.5}}
        choice = ok(service.http.post("/v1/comparisons", json=JOB | choosing))["id"]
        eventually(lambda: ok(service.http.get(f"/v1/comparisons/{choice}"))["status"] == "finished")
        for job_id in (gated, later):
            service.finish(job_id)
        service.act(gated, "gate/overrides", rule="min_pass_hat_k.1", reason=MARKUP)
        [drift] = ok(service.http.get("/v1/alerts", params={"kind": "drift"}))["items"]
    return SimpleNamespace(good=good, bad=bad, gated=gated, later=later, choice=choice, drift=drift)


@pytest.fixture(scope="module")
def people(_shared, world):
    _, service = _shared
    with ExitStack() as stack:
        insiders = {role: Person(service, stack, role, PROJECT) for role in ("viewer", "runner", "admin")}
        yield SimpleNamespace(**insiders, outsider=Person(service, stack, "admin", "no-dashboard"))


def lists():
    return ["/", "/schedules", "/alerts", "/comparisons", "/test-sets"]


def quoting_pages(world):
    """Those that show what a person or a model wrote."""
    return [
        "/schedules/nightly",
        f"/alerts/{world.drift['id']}",
        f"/jobs/{world.later}/compare",
        f"/jobs/{world.gated}/compare/{world.good}?shared_cases=true",
        f"/jobs/{world.gated}/gate",
        f"/comparisons/{world.choice}",
        "/test-sets/orders/versions/1",
        f"/test-sets/orders/versions/1?{urlencode({'case': MARKUP})}",
        "/test-sets/orders/versions/2/compare/1",
    ]


def other_pages(world):
    return ["/test-sets/orders", "/test-sets/counter/versions/1", f"/comparisons/{world.choice}/charts/fill"]


def forms(world):
    return {
        "/schedules/nightly/run": {},
        "/schedules/nightly/pause": {},
        "/schedules/nightly/resume": {},
        "/schedules/nightly/accept": {"kind": "drift"},
        f"/alerts/{world.drift['id']}/acknowledge": {},
        f"/jobs/{world.gated}/gate/overrides": {"rule": RULE, "reason": "Known.", "revision": 1},
        f"/comparisons/{world.choice}/cancel": {},
        "/jobs/new/cost": {"test_set": "orders", "model": "local/m"},
        "/jobs/new": {"test_set": "orders", "model": "local/m"},
    }


def test_every_page_fits_a_phone_and_keeps_markup_as_text(service, world, people, signed_in):
    page = signed_in(service, people.admin.token)
    quoting = [*quoting_pages(world), f"/jobs/new?like={world.gated}"]
    for path in [*lists(), *other_pages(world)[:2], *quoting]:
        assert page.goto(path).status == 200, path
        assert not overflows(page), path
        if path in quoting:
            assert_stays_text(page)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), path


def test_a_phone_shows_the_latest_jobs_results_without_scrolling_sideways(service, world, people, signed_in):
    page = signed_in(service, people.viewer.token, viewport={"width": 390, "height": 800})
    page.goto("/")
    assert page.locator("#latest .scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_a_baseline_is_offered_with_its_result(service, world, people, signed_in):
    page = signed_in(service, people.viewer.token)
    page.goto(f"/jobs/{world.later}/compare")
    counts = ok(people.viewer.api.get(f"/v1/jobs/{world.bad}"))["progress"]
    shown = page.locator("tr", has_text=world.bad).last.locator("td").first.inner_text()
    assert shown == f"{counts['passed']} of {counts['passed'] + counts['failed']}"


def test_the_overview_leads_from_a_fall_to_the_trials_that_were_lost(service, world, people, signed_in):
    page = signed_in(service, people.viewer.token)
    page.goto("/")
    rate = ok(people.viewer.api.get(f"/v1/jobs/{world.bad}/report"))["pass_hat_k"]["1"]
    shown = f"12.5% {rate['low']:.1%} to {rate['high']:.1%}"
    assert page.locator(".tiles .share").inner_text() == shown
    # The night of the refused key is a gap, and no point.
    assert [page.locator(f".chart {mark}").count() for mark in (".point", ".bad .point", ".gap")] == [7, 1, 1]
    [project] = ok(people.viewer.api.get("/v1/projects"))["items"]
    assert page.locator("#spend progress").evaluate("bar => [bar.value, bar.max]") == [
        float(project["spent_this_month_usd"]),
        50,
    ]

    page.get_by_role("link", name="nightly: drift").click()
    page.get_by_role("link", name="Compare with the night before it").click()
    assert page.url == service.url + pages_of(Alert(**world.drift))["comparison"]
    assert page.locator("#gained tbody th").all_inner_texts() == ["q0"]
    assert page.locator("#lost h2").inner_text() == "Lost: 7 cases"
    link = page.locator("#lost tbody tr", has_text="q3").get_by_role("link", name="Trial")
    trial = ok(people.viewer.api.get("/v1" + link.get_attribute("href")))
    assert (trial["job_id"], trial["case_id"], trial["status"]) == (world.bad, "q3", "failed")


def test_the_form_shows_the_cost_and_starts_only_what_it_priced(service, world, people, signed_in):
    def jobs():
        return [job["id"] for job in ok(people.runner.api.get("/v1/jobs"))["items"]]

    before = jobs()
    page = signed_in(service, people.runner.token)
    page.goto("/jobs/new?test_set=orders")
    page.get_by_label("Pipeline").fill("clerk")
    page.get_by_label("Other settings").fill(f"\n# {MARKUP}\ncases: [q1, q2]")
    page.get_by_label("Model").fill(f"nobody/{MARKUP}")
    page.get_by_label("Model").press("Enter")
    assert "no worker has the provider 'nobody'" in page.locator("#model-about").inner_text()
    assert page.get_by_label("Model").input_value() == f"nobody/{MARKUP}"
    assert page.get_by_label("Other settings").input_value() == f"\n# {MARKUP}\ncases: [q1, q2]"
    assert_stays_text(page)

    page.get_by_label("Model").fill("local/m")
    page.get_by_label("Model").press("Enter")
    page.get_by_role("button", name="Start 2 trials").wait_for()
    cost = ok(
        people.runner.api.post("/v1/jobs/dry-run", json=JOB | {"test_set": "orders", "cases": ["q1", "q2"]})
    )
    assert page.locator("#cost .tally dd").all_inner_texts() == [f"${cost['likely_usd']}", "$4.00"]
    assert "Start 2 trials" in people.admin.read(page.url)
    page.get_by_label("Trials").fill("2")
    page.get_by_role("button", name="Start 2 trials").click()
    page.get_by_text("Nothing was started").wait_for()
    assert jobs() == before

    with page.expect_request("**/jobs/new?*") as sent:
        page.get_by_role("button", name="Start 4 trials").click()
    page.wait_for_url(re.compile(r"/jobs/[0-9a-f]{16}"))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    again = page.request.post(sent.value.url, data=sent.value.post_data, headers=form, max_redirects=0)
    [started, *rest] = jobs()
    assert (rest, again.headers["location"]) == (before, at(f"/jobs/{started}"))
    ok(people.runner.api.post(f"/v1/jobs/{started}/cancel"))


def test_running_a_job_again_keeps_all_of_its_settings(service, world, people, signed_in):
    page = signed_in(service, people.runner.token)
    page.goto(f"/jobs/new?like={world.gated}")
    page.get_by_role("button", name="Start 18 trials").click()
    page.wait_for_url(re.compile(r"/jobs/[0-9a-f]{16}"))
    again = ok(people.runner.api.post(f"/v1/jobs/{re.search('[0-9a-f]{16}', page.url)[0]}/cancel"))
    assert again["id"] != world.gated
    assert again["plan"] == ok(people.runner.api.get(f"/v1/jobs/{world.gated}"))["plan"]


@pytest.mark.parametrize(
    ("typed", "field", "message"),
    [
        ({"test_set": "ordrs"}, "test_set", "did you mean 'orders'?"),
        ({"test_set": "a\0"}, "test_set", "must be a stored name"),
        ({"trials": "²"}, "trials", "valid integer"),
        ({"budget_usd": "1,5"}, "budget_usd", "must be an amount in USD"),
        ({"model": ""}, "model", "has no model"),
        ({"more": "caps:\n  steps: [1"}, "more", "line 2: not valid YAML"),
        ({"more": "- 1"}, "more", "must be keys with values"),
        ({"more": "models: 3"}, "model", "must be an object"),
        ({"more": "caps: {stepz: 1}"}, "more", "caps.stepz: unknown key"),
        ({"more": "trials: 3"}, "trials", "give it once"),
    ],
)
def test_a_mistake_is_shown_beside_its_field(people, typed, field, message):
    answer = people.runner.post("/jobs/new", **{"test_set": "orders", "model": "local/m"} | typed)
    assert answer.status_code == 422
    beside = re.search(rf'<div id="{field}-about">(.*?)</div>', answer.text, re.DOTALL)[1]
    assert message in html.unescape(beside)


def test_two_versions_differ_case_by_case(service, people, signed_in):
    page = signed_in(service, people.viewer.token)
    page.goto("/test-sets/orders")
    page.get_by_role("link", name="since version 1").click()
    assert page.locator(".tally dd").all_inner_texts() == ["1", "1", "1", "6"]
    assert "only an admin can see: 1 case" in page.locator("#counts").inner_text()
    rows = [" ".join(text.split()) for text in page.locator(".rows .line").all_inner_texts()]
    assert rows == [f"edited {MARKUP}", "added ..", "removed q0", "edited test-set.yaml"]
    assert page.locator("del").all_inner_texts() == [f"- Send nails. {MARKUP}", "- nails", "-# one"]
    assert page.locator("ins").all_inner_texts() == [f"+ Send bolts. {MARKUP}", "+ bolts", f"+# {MARKUP}"]
    page.get_by_role("link", name="..", exact=True).click()
    assert page.locator("h1").inner_text() == ".."


def test_cases_are_filtered_and_show_their_level(people):
    def ids(**filters):
        listed = people.viewer.read(at("/test-sets/orders/versions/1", **filters))
        return re.findall(r"case=(q\d)", listed)

    assert (ids(search="Q3"), ids(search="%"), ids(tag="none"), len(ids(tag=MARKUP))) == (["q3"], [], [], 7)
    assert people.viewer.read("/test-sets/counter/versions/1").count(">executable</span>") == 2


def test_jobs_of_two_versions_offer_the_cases_that_they_share(world, people):
    picked = people.viewer.http.get(at(f"/jobs/{world.later}/compare", baseline=world.good))
    refused = people.viewer.http.get(picked.headers["location"])
    assert refused.status_code == 422
    onward = re.search(r'href="([^"]+)">Compare the cases that they share', refused.text)[1]
    assert "Unchanged: 6 cases" in people.viewer.read(html.unescape(onward))


def test_the_chart_of_a_comparison_has_its_required_line(world, people):
    chart = people.viewer.http.get(f"/comparisons/{world.choice}/charts/fill")
    assert "required: 60%" in chart.text
    assert chart.headers["content-security-policy"].startswith("default-src 'none'")
    assert "Use local/m for fill" in people.viewer.read(f"/comparisons/{world.choice}")


def test_only_an_admin_sees_a_held_out_case_and_that_is_audited(world, people):
    for path in [*lists(), *quoting_pages(world), *other_pages(world)]:
        assert not re.search(f"{SECRET}|rivets", people.runner.read(path)), path
    one = at("/test-sets/orders/versions/2", case=SECRET)
    assert people.runner.http.get(one).status_code == 404
    for path in (one, "/test-sets/orders/versions/2/compare/1"):
        assert "rivets" in people.admin.read(path)
        latest = ok(people.admin.api.get("/v1/audit", params={"limit": 1}))["items"][0]
        assert (latest["kind"], latest["path"]) == ("held_out_read", path)


def test_another_project_sees_nothing_but_how_to_begin(world, people):
    for path in [*quoting_pages(world), *other_pages(world), f"/jobs/new?like={world.good}"]:
        assert people.outsider.http.get(path).status_code == 404, path
    for path in [*lists(), "/jobs/new"]:
        assert not re.search("nightly|orders|clerk", people.outsider.read(path)), path
        assert people.outsider.http.get(at(path)).status_code == 403, path
    assert "trialyard init" in people.outsider.read("/")


def test_every_form_needs_its_token_its_role_and_its_project(service, world, people):
    for path, fields in forms(world).items():
        assert people.runner.post(path, **fields, csrf=people.viewer.csrf).status_code == 403, path
        assert people.runner.http.post(path, data=fields).status_code == 403, path
        assert people.viewer.post(path, **fields).status_code == 403, path
        outside = people.outsider.post(path, **fields)
        outside = people.outsider.http.send(outside.next_request) if "/cost" in path else outside
        assert outside.status_code == (422 if "/new" in path else 404), path
    offered = {"viewer": set(), "runner": set()}
    for path in [*lists(), *quoting_pages(world)]:
        assert httpx2.get(service.url + path).headers["location"].startswith("/sign-in"), path
        for role, found in offered.items():
            found.update(re.findall(r'method="post" action="([^"?]+)', getattr(people, role).read(path)))
    assert offered["viewer"] == {"/sign-out"} < offered["runner"] <= {"/sign-out", *forms(world)}
    assert people.viewer.http.get("/jobs/new").status_code == 403


def test_a_gates_summary_links_to_the_public_address_in_the_settings(service, world, people, tmp_path):
    (settings := tmp_path / "trialyard.toml").write_text('public_url = "https://evals.example.com/"')
    with Address().reserve() as holder:
        address = Address(port=holder.getsockname()[1])
    api = service.start("api", "--port", str(address.port), "--config", str(settings))
    try:
        eventually(address.live)
        variables = {"TRIALYARD_URL": address.url, "TRIALYARD_TOKEN": people.viewer.token}
        CliRunner().invoke(app, ["gate", world.gated, "--markdown", str(tmp_path / "gate.md")], env=variables)
        comment = people.viewer.api.get(f"{address.url}/v1/jobs/{world.gated}/gate/markdown").text
        with Client(address.url, people.viewer.token) as client:
            assert client.gates.markdown(world.gated) == comment == (tmp_path / "gate.md").read_text()
    finally:
        api.kill()
    assert f"(https://evals.example.com/jobs/{world.gated}?project={PROJECT}" in comment


def test_a_rule_is_overridden_with_a_reason(world, people):
    path, runner = f"/jobs/{world.gated}/gate/overrides", people.runner
    blank = runner.post(path, rule=RULE, reason=" ", revision=1)
    stale = runner.post(path, rule=RULE, reason="My reason.", revision=2)
    assert (blank.status_code, "must say why" in blank.text) == (422, True)
    assert (stale.status_code, ">My reason.</textarea>" in stale.text) == (409, True)
    assert runner.post(path, rule=RULE, reason="Agreed.", revision=1).status_code == 303
    rules = {rule["rule"]: rule for rule in ok(runner.api.get(f"/v1/jobs/{world.gated}/gate"))["rules"]}
    assert (rules[RULE]["status"], rules[RULE]["override"]["reason"]) == ("overridden", "Agreed.")
    assert "Agreed." in people.viewer.read(f"/jobs/{world.gated}/gate")


def test_a_schedule_is_paused_and_run_and_its_alert_settled(service, world, people):
    """Last, since it changes the history that the others read."""
    runner, alert = people.runner, f"/alerts/{world.drift['id']}"
    for action, paused in (("pause", True), ("resume", False)):
        assert runner.post(f"/schedules/nightly/{action}").status_code == 303
        assert ok(runner.api.get("/v1/schedules/nightly"))["paused"] is paused
    runner.post(f"{alert}/acknowledge")
    assert ok(runner.api.get(f"/v1{alert}"))["acknowledged_by"] == runner.token[-8:]
    runner.post("/schedules/nightly/accept", kind="drift")
    assert "accepted the new level" in runner.read(alert)
    assert f"{alert}?" not in runner.read("/alerts?state=firing")
    assert f"{alert}?" in runner.read("/alerts?state=resolved&kind=drift&schedule=nightly")
    started = runner.post("/schedules/nightly/run").headers["location"]
    job_id = ok(runner.api.get("/v1/schedules/nightly"))["last_night"]["job_id"]
    assert started == at(f"/jobs/{job_id}")
    ok(runner.api.post(f"/v1/jobs/{job_id}/cancel"))
    assert runner.api.delete("/v1/schedules/nightly").status_code == 204
