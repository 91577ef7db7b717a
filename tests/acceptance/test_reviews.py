"""The review queue: what gets into it, blind labels, and what they say of a judge."""

import json
import re
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.database.engine import connect
from orchestrator.reviews.sampling import sample_due
from tests.model_server import Raw
from tests.people import Person
from tests.service import adding, eventually, jsonl, ok

POLITE = {"type": "judge", "condition": "It is polite."}
MODELS = {"default": "local/m", "judge": "claude/m"}


def judge(seen):
    """The judge fails the cases with an odd number, and anything under the condition `Never`."""
    if seen.step != "judge":
        return "yes"
    failed = int(seen.case[1:]) % 2 or "Never" in json.dumps(seen.body)
    reason = {"reason": "JUDGE-SAYS", "field": None, "expected": None, "actual": None}
    return json.dumps(reason | {"verdict": "fail" if failed else "pass", "category": "incomplete"})


@pytest.fixture
def name():
    return f"set-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def judged(service, model, name):
    model.handler = judge

    def push(*graders, count=8, **more):
        cases = [{"id": f"q{n}", "input": f"Q{n}?", "expected": {"graders": graders}} for n in range(count)]
        return service.push(name, {"cases.jsonl": jsonl([cases[0] | more, *cases[1:]])})

    return push


def waiting(service, name):
    return ok(service.http.get("/v1/reviews", params={"test_set": name, "status": "waiting"}))["items"]


def label(service, review, verdict, **body):
    return service.http.post(f"/v1/reviews/{review['id']}/label", json={"verdict": verdict} | body)


def erase(service, name, case_id):
    spec = {"case_id": case_id, "reason": "Asked."}
    return ok(service.http.post(f"/v1/test-sets/{name}/erasures", json=spec))["extent"]


def test_blind_labels_measure_the_judge_and_no_other(service, judged, name, trialyard):
    report = service.run(judged(POLITE), models=MODELS)
    job_id = report["job_id"]
    assert [(one["condition"], one["checked"]) for one in report["judges"]] == [("It is polite.", False)]
    assert "has not been checked" in trialyard("report", job_id)

    assert trialyard("review", "sample", job_id, "--trials", 5) == "Queued 5 trials."
    assert service.act(job_id, "reviews")["queued"] == 3
    queue = {one["case_id"]: one for one in waiting(service, name)}
    passed, failed = (service.http.get(f"/v1/reviews/{queue[case]['id']}").text for case in ("q0", "q1"))
    assert re.sub(r"\d+", "", passed) == re.sub(r"\d+", "", failed)
    assert not re.search(f"JUDGE-SAYS|{job_id}|trial_id", failed)
    assert "graders" not in trialyard("review", "show", queue["q1"]["id"]).partition("What happened")[2]

    assert label(service, queue["q0"], "wrong").status_code == 422
    assert label(service, queue["q0"], "wrong", fault="customer").status_code == 422
    for case, review in queue.items():
        wrong = case in ("q0", "q1", "q3")
        told = ok(
            label(service, review, "wrong", fault="agent") if wrong else label(service, review, "right")
        )
        assert told["graded"]["status"] == ("failed" if int(case[1:]) % 2 else "passed")
        assert told["conditions"][0]["reason"] == "JUDGE-SAYS"
    assert label(service, queue["q0"], "right").status_code == 409
    trialyard("review", "label", told["graded"]["trial_id"], "wrong", "--fault", "test", "--trial")

    [check] = service.finish(job_id)["judges"]
    assert (check["labels"], check["false_passes"], check["false_fails"]) == (8, 1, 2)
    figures = [check[key]["value"] for key in ("agreement", "kappa", "false_pass_rate", "false_fail_rate")]
    assert figures == pytest.approx([5 / 8, 1 / 4, 1 / 3, 2 / 5])
    assert ok(service.http.get("/v1/judges", params={"test_set": name}))["items"] == [check]
    assert "Agreement 62.5% (95% interval" in trialyard("report", job_id)

    def after_regrading(version, model):
        service.act(job_id, "regrade", test_set=version, models={"judge": model})
        return [(one["condition"], one["labels"]) for one in service.finish(job_id)["judges"]]

    assert after_regrading(f"{name}@1", {"model": "claude/m", "max_tokens": 300}) == [("It is polite.", 0)]
    both = judged(POLITE | {"condition": "It is very polite."}, POLITE)
    assert after_regrading(both, "claude/m") == [("It is very polite.", 0), ("It is polite.", 8)]


def test_a_second_label_after_grading_again_does_not_replace_the_blind_one(service, judged, name):
    job_id = service.run(judged(POLITE, count=1), models=MODELS)["job_id"]
    service.act(job_id, "reviews")
    ok(label(service, waiting(service, name)[0], "wrong", fault="agent"))
    service.act(job_id, "regrade")
    service.finish(job_id)
    service.act(job_id, "reviews")

    ok(label(service, waiting(service, name)[0], "right"))

    [check] = service.finish(job_id)["judges"]
    assert (check["labels"], check["false_passes"], check["agreement"]["value"]) == (1, 1, 0)


def test_each_of_several_conditions_is_held_against_its_own_verdict(service, judged, name):
    never = POLITE | {"condition": "Never.", "negate": True}
    job_id = service.run(judged(never, POLITE | {"condition": "Never again."}, count=1), models=MODELS)[
        "job_id"
    ]
    review = ok(service.http.post(f"/v1/trials/{service.trials(job_id)[0]['id']}/review"))
    assert review["conditions"][0]["text"] == "This must not hold: Never."
    assert label(service, review, "wrong", fault="agent").status_code == 422
    assert label(service, review, "wrong", fault="agent", breaks=[2]).status_code == 422
    ok(label(service, review, "wrong", fault="agent", breaks=[0]))
    checks = service.finish(job_id)["judges"]
    assert [(one["false_passes"], one["false_fails"], one["picked"]) for one in checks] == [
        (1, 0, 1),
        (0, 1, 1),
    ]


@pytest.mark.slow
def test_a_schedule_draws_one_fair_sample_a_period(service, model, name):
    def answer(seen):
        return Raw(400, b"{}") if seen.case == "q0" else "yes" if int(seen.case[1:]) % 2 else "no"

    model.handler = answer
    job = {"test_set": service.questions(7, name), "models": {"default": "local/m"}}
    schedule = {"name": name, "cron": "@yearly", "job": job, "review": {"trials": 3}}
    assert ok(service.http.post("/v1/schedules", json=schedule))["review"] == {"trials": 3, "per": "week"}

    def night():
        job_id = service.finish(ok(service.http.post(f"/v1/schedules/{name}/run"))["id"])["job_id"]
        eventually(lambda: ok(service.http.get(f"/v1/schedules/{name}"))["last_night"]["verdict"])
        return job_id

    def drawn():
        query = """SELECT job_id, case_id FROM reviews JOIN trials ON trials.id = trial_id
                   WHERE schedule = %s ORDER BY reviews.id"""
        return service.sql(query, name)

    first = night()
    assert [job_id for job_id, _ in eventually(drawn)] == [first] * 3
    later = [night(), night()]
    engine, next_week = connect(service.database_url), datetime.now(UTC) + timedelta(days=7)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: sample_due(engine, next_week), range(4)))
    assert len(drawn()) == 6

    counts = Counter()
    for _ in range(60):
        counts.update(drawn()[3:])
        service.sql(
            "DELETE FROM reviews WHERE schedule = %s AND trial_id IN "
            "(SELECT id FROM trials WHERE job_id <> %s)",
            name,
            first,
        )
        service.sql("DELETE FROM samplings WHERE period > current_date")
        sample_due(engine, next_week)
    engine.dispose()
    # Each of twelve graded trials is due 15 times. Chance fails this about once in a million runs.
    assert counts.keys() == {(job_id, f"q{n}") for job_id in later for n in range(1, 7)}
    assert max(counts.values()) <= 36
    ok(service.http.post(f"/v1/schedules/{name}/pause"))


def test_a_wrong_live_reply_becomes_a_case(service, name, trialyard, tmp_path):
    service.questions(1, name)

    def offer(key, rate, **more):
        reply = {"input": f"Is {key} prime?", "output": "no", "key": str(key), "rate": rate} | more
        return service.http.post(f"/v1/test-sets/{name}/replies", json=reply)

    assert offer(0, 1, input=" ").status_code == 422
    assert ok(offer(7, 1))["queued"] == 1
    assert ok(offer(7, 1))["queued"] == 0
    assert 0 < sum(ok(offer(key, 0.5))["queued"] for key in range(100, 130)) < 30
    assert sum(ok(offer(key, 0.5))["queued"] for key in range(100, 130)) == 0

    review = waiting(service, name)[0]["id"]
    assert "not been labelled wrong" in trialyard("review", "candidate", review, code=2)
    assert "agent at fault" in trialyard("review", "label", review, "wrong", "--note", "It is prime.")
    made = json.loads(trialyard("review", "candidate", review, "--json"))
    assert made["case"]["likely_wrong"]["output"] == "no"
    assert "nothing is expected" in trialyard("candidate", "accept", name, made["id"], code=2)
    (tmp_path / "case.json").write_text(json.dumps(made["case"] | {"expected": {"answer": "yes"}}))
    trialyard("candidate", "edit", made["id"], tmp_path / "case.json")

    requests = [{"input": f"Deliver to {site}.", "confirmed": {"site": "Hull"}} for site in ("Hull", "us")]
    (tmp_path / "bad.jsonl").write_text(jsonl([requests[0], {"input": "Hi"}]))
    assert "bad.jsonl:2: confirmed" in trialyard("candidate", "post", name, tmp_path / "bad.jsonl", code=2)
    (tmp_path / "good.jsonl").write_text(jsonl(requests))
    _, flagged = json.loads(trialyard("candidate", "post", name, tmp_path / "good.jsonl", "--json"))
    assert f"{name}@2 has 3 cases" in trialyard("candidate", "accept", name, "--ready")
    assert "unsupported: site" in trialyard("candidate", "list", "--test-set", name)
    assert ": ready" in trialyard("candidate", "resolve", flagged["id"], "site=uncertain")


def test_a_wrong_trial_revises_its_case_unless_that_has_changed(service, model, name):
    model.handler = adding
    job_id = service.run(service.counter(2, name))["job_id"]
    made = []
    for trial, fault in zip(service.trials(job_id), ("agent", "test"), strict=True):
        said = {"verdict": "wrong", "fault": fault}
        review = ok(service.http.post(f"/v1/trials/{trial['id']}/label", json=said))
        made.append(ok(service.http.post(f"/v1/reviews/{review['id']}/candidate")))
    recorded = """SELECT l.case_id, l.graded, l.fault FROM labels l
                  JOIN cases c USING (case_id, input_hash, grading_hash)
                  JOIN versions v ON v.id = c.version_id AND v.name = l.test_set
                  WHERE l.test_set = %s AND l.environment_hash = v.content->>'environment_hash'
                  ORDER BY l.id"""
    assert service.sql(recorded, name) == [("c0", "passed", "agent"), ("c1", "passed", "test")]
    assert (made[0]["replaces"], made[0]["case"]["likely_wrong"]["changes"]) == ("c0", {"/count": 1})
    assert "edit it first" in made[1]["blocked"]

    def accept(candidate):
        return service.http.post(
            f"/v1/test-sets/{name}/candidates/accept", json={"candidates": [candidate["id"]]}
        )

    assert ok(accept(made[0]))["cases"] == 2
    stricter = made[1]["case"] | {"expected": {"changes": {"/count": 2}}}
    ok(service.http.put(f"/v1/candidates/{made[1]['id']}/case", json=stricter))
    service.counter(2, name, tags=["edited"])
    assert "has changed since" in accept(made[1]).text


def test_a_job_with_held_out_cases_gives_all_but_admins_its_totals_only(service, model, name):
    def answer(seen):
        return judge(seen) if seen.step == "judge" else json.dumps({seen.messages[-1]["content"]: 1})

    model.handler = answer
    hidden = {
        "fields": {"SECRET-field": "SECRET-input"},
        "graders": [POLITE | {"condition": "SECRET-rubric"}],
    }
    cases = [
        {"id": "q0", "input": "Hull", "expected": {"fields": {"site": "Hull"}}},
        {"id": "q2", "input": "SECRET-input", "expected": hidden, "holdout": True, "tags": ["SECRET-tag"]},
    ]
    version = service.push(name, {"cases.jsonl": jsonl(cases)})
    job_id, other = (service.run(version, models=MODELS, holdout="include")["job_id"] for _ in range(2))
    assert service.act(job_id, "reviews")["queued"] == 1
    trial = next(one["id"] for one in service.trials(job_id) if one["case_id"] == "q2")
    review = ok(service.http.post(f"/v1/trials/{trial}/review"))
    ok(label(service, review, "right"))
    paths = [
        f"/v1/jobs/{job_id}/report",
        f"/v1/jobs/{job_id}/compare/{other}",
        "/v1/judges",
        f"/v1/reviews/{review['id']}",
    ]
    with service.client_with("runner") as runner:
        for path in paths:
            assert "SECRET" in service.http.get(path).text
            assert "SECRET" not in runner.get(path).text, path
        report = ok(runner.get(paths[0]))
        assert (report["fields"]["missing"], report["judges"][0]["labels"]) == (2, 1)
        assert runner.post(f"/v1/trials/{trial}/review").status_code == 404
        assert "q2" not in runner.get("/v1/reviews", params={"test_set": name}).text
    reads = ok(service.http.get("/v1/audit", params={"kind": "held_out_read"}))["items"]
    assert paths[3] in [entry["path"] for entry in reads]


def test_erasing_a_case_erases_the_reply_and_the_candidate_that_it_came_from(service, name):
    service.questions(1, name)
    words = f"Ottoline Wibberley of {name} asks whether her parcel has left the depot"
    ok(service.http.post(f"/v1/test-sets/{name}/replies", json={"input": words, "output": "no", "rate": 1}))
    [review] = waiting(service, name)
    ok(label(service, review, "wrong", note=words))
    made = ok(service.http.post(f"/v1/reviews/{review['id']}/candidate"))
    case = made["case"] | {"expected": {"answer": "yes"}}
    ok(service.http.put(f"/v1/candidates/{made['id']}/case", json=case))
    ok(service.http.post(f"/v1/test-sets/{name}/candidates/accept", json={"candidates": [made["id"]]}))
    service.act(service.run(name)["job_id"], "reviews")
    assert erase(service, name, case["id"])["candidates"] == 1
    assert [one["case_id"] for one in waiting(service, name)] == ["q0"]
    assert "Wibberley" not in service.everything_kept()


def test_erasure_reaches_a_note_that_was_typed_on_the_page(service, name):
    service.act(service.run(service.questions(1, name))["job_id"], "reviews")
    [review] = waiting(service, name)
    with ExitStack() as stack:
        reviewer = Person(service, stack, "runner", "default")
        noted = reviewer.post(f"/review/{review['id']}/label", answer="right", note="It is Mr Fenwhistle's.")
    assert noted.status_code == 303
    assert "Fenwhistle" in service.http.get("/v1/audit", params={"limit": 1}).text

    erase(service, name, "q0")

    assert "Fenwhistle" not in service.everything_kept()


def test_the_review_of_an_erased_case_keeps_each_verdict_with_its_own_judge(service, model, name):
    model.handler = judge
    case = {"id": "q0", "input": "Q0?", "expected": {"graders": [POLITE | {"condition": "Never, Quillon."}]}}
    manifest = json.dumps({"grading": {"graders": [POLITE]}})
    version = service.push(name, {"cases.jsonl": jsonl([case]), "test-set.yaml": manifest})
    service.act(service.run(version, models=MODELS)["job_id"], "reviews")
    [review] = waiting(service, name)
    ok(label(service, review, "wrong", fault="agent", breaks=[0], note="Quillon is rude."))

    erase(service, name, "q0")

    after = service.http.get(f"/v1/reviews/{review['id']}")
    verdicts = [(one["person_passed"], one["judge_passed"]) for one in ok(after)["conditions"]]
    assert verdicts == [(False, False), (True, True)]
    assert "Quillon" not in after.text + service.http.get("/v1/judges").text


def test_a_live_reply_is_hidden_once_it_is_a_held_out_case(service, name):
    service.questions(1, name)
    reply = {"input": "Is SECRET prime?", "output": "no", "rate": 1}
    ok(service.http.post(f"/v1/test-sets/{name}/replies", json=reply))
    [review] = waiting(service, name)
    ok(label(service, review, "wrong", note="SECRET is prime."))
    made = ok(service.http.post(f"/v1/reviews/{review['id']}/candidate"))
    case = made["case"] | {"expected": {"answer": "yes"}}
    ok(service.http.put(f"/v1/candidates/{made['id']}/case", json=case))
    chosen = {"candidates": [made["id"]], "holdout": True}
    ok(service.http.post(f"/v1/test-sets/{name}/candidates/accept", json=chosen))

    with service.client_with("runner") as runner:
        for path in (f"/v1/reviews/{review['id']}", f"/v1/reviews?test_set={name}"):
            assert "SECRET" in service.http.get(path).text
            assert "SECRET" not in runner.get(path).text
