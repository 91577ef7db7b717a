"""A marker is planted in one case and follows it everywhere. After the erasure no column has it."""

import gzip
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from openpyxl import Workbook
from psycopg import sql

from orchestrator.access import tokens
from orchestrator.access.caller import Caller
from orchestrator.database import migrate
from orchestrator.database.engine import connect
from orchestrator.database.schema import metadata
from orchestrator.errors import BadInputError
from orchestrator.retention import erasing
from orchestrator.retention.views import ErasureSpec
from orchestrator.reviews import accepting, candidates, sampling
from orchestrator.reviews.spec import AcceptSpec, CandidateSpec, ReplySpec
from orchestrator.testsets import store
from tests import media
from tests.migration.reading import api_on, read_everything
from tests.model_server import Raw, Say
from tests.service import eventually, jsonl, ok

MARKER = "Quillfeather"
STORY = f'My name is Odile {MARKER}, "Odie" to friends,\nand I need a refund.'
SPEC = {"case_id": "odile", "reason": "She asked."}
ADMIN = Caller("default", "admin", "admin")
TOOLS = """
def note(state, text: str):
    if text.startswith("refuse"):
        raise ValueError(f"cannot note {text}")
    state["notes"][text] = text
    return f"noted {text}"
"""

HOLD_IT = {
    *("alert_events", "alerts", "audit_log", "blobs", "calls", "cases", "grades", "recorded_trials"),
    *("candidates", "jobs", "reports", "trials", "versions"),
}
"""The marker is seen in each of these before the erasure."""
NEVER_DO = {
    *("baselines", "budgets", "call_cursor", "comparison_jobs", "comparisons", "counted_caps", "deliveries"),
    *("dropped_jobs", "erased_cases", "erasures", "funds", "latest_results", "listed_models", "model_uses"),
    *("nights", "overrides", "processes", "projects", "reruns", "results", "retention_policies"),
    *("sandbox_starts", "schedules", "tokens", "totals", "uncounted_jobs", "units", "version_files"),
    *("watched_calls", "sessions", "sign_in_links", "samplings", "reviews", "labels", "judgements"),
    *("target_places", "target_widths"),
    "checks",  # a row lasts only while its upload is being answered
    "builds",  # made from a policy, and never from a stored case
}


def test_each_table_is_known_to_hold_cases_content_or_not():
    """For a new table that can, have `orchestrator.retention.erasing` empty it, and `plant` fill it."""
    assert set(metadata.tables) == HOLD_IT | NEVER_DO


def columns_with(database_url, word):
    """Of every table that the database has, looking inside what is packed."""
    found = set()
    with psycopg.connect(database_url) as db:
        query = (
            "SELECT table_name, column_name, udt_name FROM information_schema.columns WHERE table_schema = %s"
        )
        for table, column, kind in db.execute(query, ["public"]).fetchall():
            value = {"bytea": "{}", "_bytea": "unnest({})"}.get(kind, "{}::text")
            select = sql.SQL(f"SELECT {value} FROM {{}}").format(
                sql.Identifier(column), sql.Identifier(table)
            )
            if any(word.lower().encode() in _unpacked(one).lower() for (one,) in db.execute(select) if one):
                found.add((table, column))
    return found


def _unpacked(value):
    if isinstance(value, str):
        return value.encode()
    if value.startswith(b"\x1f\x8b"):
        return gzip.decompress(value)
    if value.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(value)) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return value.replace(b"\0", b"")


def workbook(*row):
    book, file = Workbook(), io.BytesIO()
    book.active.append(row)
    book.save(file)
    return file.getvalue()


def answer(seen):
    if seen.case != "odile":
        return Say("Done." if seen.step == "agent" else '{"name": "Ann"}')
    if seen.wire == "anthropic":
        return Raw(401, {"type": "error", "error": {"message": f"no key may ask about {MARKER}"}})
    if seen.trial == 1:
        return Raw(500, {"error": {"message": f"could not read {MARKER}"}})
    if seen.step != "agent":
        return json.dumps({"name": {"value": f"Mx {MARKER}", "quote": f"Odile {MARKER}"}})
    done = any(message["role"] == "tool" for message in seen.messages)
    return Say(f"Done, {MARKER}.") if done else Say(tool_calls=[("note", {"text": f"Mx {MARKER}"})])


def forms(more=""):
    odile = {
        "id": "odile",
        "input": STORY + more,
        "attachments": ["letter.pdf", "logo.png"],
        "source_text": "A letter.",
        "expected": {"fields": {"name": f"Odile {MARKER}", "town": f"{MARKER}ville"}},
        "metadata": {"from": MARKER},
        "tags": ["refund"],
    }
    ann = {
        "id": "ann",
        "input": "I am Ann.",
        "attachments": ["logo.png"],
        "expected": {"fields": {"name": "Ann"}},
    }
    return [odile, ann]


FILES = {
    "test-set.yaml": "import: {file: cases.jsonl}",
    "letter.pdf": media.pdf(media.printed(f"Yours, {MARKER}")),
    "logo.png": media.image(),
    "raw/inbox.csv": ('id,text\nodile,"' + STORY.replace('"', '""') + '"\n').encode("utf-16"),
    "raw/inbox.xlsx": workbook("odile", STORY),
}


def plant(service):
    """The jobs that ran the case."""
    for prefix in ("", "\n"):  # the same content on other lines, whose notices replace the first push's
        service.push("forms", FILES | {"cases.jsonl": prefix + jsonl(forms())})
    ran = [service.submit("forms", trials=2)]
    service.push("forms", FILES | {"cases.jsonl": jsonl(forms(" Thanks."))})
    service.push(
        "replies",
        {"r.jsonl": service.http.get(f"/v1/jobs/{service.finish(ran[0])['job_id']}/recording").content},
        "recordings",
    )
    service.finish(service.act(ran[0], "regrade", test_set="forms@1")["id"])
    ran.append(service.submit("forms@1", "replay/replies", trials=1))
    schedule = {"test_set": "forms", "models": {"default": "local/m"}, "trials": 2, "min_graded": 0.5}
    schedule["gate"] = {"min_pass_hat_k": {"1": 1.0}}
    ok(service.http.post("/v1/schedules", json={"name": "nightly", "cron": "0 3 * * *", "job": schedule}))
    ran.append(ok(service.http.post("/v1/schedules/nightly/run"))["id"])
    refused = {"test_set": "forms", "models": {"default": "claude/m"}, "cases": ["odile"]}
    ok(service.http.post("/v1/schedules", json={"name": "refused", "cron": "0 3 * * *", "job": refused}))
    ran.append(ok(service.http.post("/v1/schedules/refused/run"))["id"])
    assert service.http.post("/v1/jobs", json={"test_set": "forms", "input": STORY}).status_code == 422

    for posted in ({"id": "odile", "input": f"Hi, {MARKER}"}, {"input": f"Again: {STORY}"}):
        proposal = posted | {"confirmed": {"name": f"{MARKER} Smith"}, "proposed": {"name": MARKER}}
        candidate = ok(service.http.post("/v1/test-sets/forms/candidates", json=proposal))["id"]
        ok(service.http.post(f"/v1/candidates/{candidate}/reject", json={"reason": f"Not {MARKER}."}))

    environment = {"environment/tools.py": TOOLS, "environment/state.json": '{"notes": {}}'}
    for text in (f"refuse {MARKER}", MARKER):
        expected = {"actions": [{"name": "note", "arguments": {"text": text}}]}
        others = {"id": "ann", "input": "Do nothing.", "expected": {"changes": {}}}
        cases = [{"id": "odile", "input": STORY, "expected": expected}, others]
        ran.append(service.submit(service.push("desk", environment | {"cases.jsonl": jsonl(cases)})))
    for job_id in ran:
        service.finish(job_id)
    eventually(lambda: not service.sql("SELECT FROM nights WHERE verdict IS NULL"))
    return ran


def scores(service, job_id):
    report = ok(service.http.get(f"/v1/jobs/{job_id}/report"))
    trials = [trial | {"cause": None} for trial in service.trials(job_id)]
    return {
        name: part for name, part in report.items() if name not in ("broken_cases", "error_causes", "stop")
    }, trials


@pytest.mark.slow
def test_an_erased_case_leaves_its_scores_and_an_audit_entry_and_nothing_else(own_service):
    _, service = own_service(answer)
    ran = plant(service)
    before = [scores(service, job_id) for job_id in ran]
    planted = columns_with(service.database_url, MARKER)
    assert {table for table, _ in planted} == HOLD_IT

    def erase(name, how=""):
        return service.http.post(f"/v1/test-sets/{name}/erasures{how}", json=SPEC)

    foreseen = ok(erase("forms", "/dry-run"))
    assert columns_with(service.database_url, MARKER) == planted
    assert ok(erase("forms"))["extent"] == foreseen
    assert foreseen == {
        "versions": [1, 2],
        "trials": 6,
        "candidates": 2,
        "live_replies": 0,
        "files": ["letter.pdf", "raw/inbox.csv", "raw/inbox.xlsx"],
        "recordings": ["replies@1"],
        "remaining": [
            "the case 'odile' of desk, which has the same words",
            "logo.png in forms@1, which other cases need",
            "logo.png in forms@2, which other cases need",
        ],
    }
    assert ok(erase("desk"))["extent"]["remaining"] == []

    assert columns_with(service.database_url, MARKER) == set()
    assert [scores(service, job_id) for job_id in ran] == before
    service.sql("DELETE FROM reports")
    assert [scores(service, job_id) for job_id in ran] == before
    with api_on(service.database_url) as client:
        answers = [one for found in read_everything(client).values() for one in found.values()]
    assert [one.url for one in answers if one.is_server_error or MARKER in one.text] == []
    entries = [one for one in ok(service.http.get("/v1/audit"))["items"] if one["action"] == "erase_case"]
    assert [(one["actor"], one["status"], json.loads(one["request"])) for one in entries] == [
        ("admin", 201, SPEC)
    ] * 2
    removed = {(one["case_id"], one["removed_by"], one["record"] is None) for one in service.details(ran[0])}
    assert removed == {("odile", "erasure", True), ("ann", None, False)}

    assert erase("forms").status_code == 409
    for action in ("regrade", "retry"):
        refusal = service.http.post(f"/v1/jobs/{ran[0]}/{action}")
        assert (refusal.status_code, "was erased" in refusal.text) == (409, True)
    again = service.upload("forms", FILES | {"cases.jsonl": jsonl(forms())})
    assert again.json()["detail"] == "cases.jsonl:1: an admin has erased this case; take it out of the file"
    assert [case["id"] for case in ok(service.http.get("/v1/test-sets/forms/versions/1/cases"))["items"]] == [
        "ann"
    ]
    later = service.run("forms@1")
    assert (later["trials"]["total"], later["trials"]["passed"]) == (1, 1)
    assert "erased" in later["notes"][0]


def test_a_case_that_a_job_is_running_is_not_erased(service, model):
    model.handler = lambda seen: str(model.closing.wait(1))
    job_id = service.submit(service.questions(1, "busy-erasure"), trials=500)
    spec = {"case_id": "q0", "reason": "Asked."}
    refusal = service.http.post("/v1/test-sets/busy-erasure/erasures", json=spec)
    assert (refusal.status_code, job_id in refusal.text) == (409, True)
    assert ok(service.http.get("/v1/test-sets/busy-erasure/erasures"))["items"] == []


def test_the_audit_log_names_the_case_that_was_erased(service, trialyard):
    service.questions(2, "logged")
    trialyard("erase", "logged", "q1", "--reason", "Asked.", "--yes")
    assert trialyard("audit-log", "--limit", 1).endswith(" erase_case case 'q1' of logged 201")
    service.http.post("/v1/test-sets/logged/erasures", json={})
    assert trialyard("audit-log", "--limit", 1).endswith(" erase_case a case of logged 422")


def test_a_candidate_that_never_became_a_case_can_be_erased(service):
    service.questions(1, "proposals")
    posted = {"input": "Hi, Thistlewood", "confirmed": {"name": "Thistlewood"}}
    candidate = ok(service.http.post("/v1/test-sets/proposals/candidates", json=posted))["id"]
    assert {table for table, _ in columns_with(service.database_url, "Thistlewood")} == {
        "audit_log",
        "candidates",
    }
    assert service.http.delete(f"/v1/candidates/{candidate}").status_code == 204
    assert columns_with(service.database_url, "Thistlewood") == set()


@pytest.fixture
def engine(database_url):
    migrate.upgrade(database_url)
    engine = connect(database_url)
    tokens.install(engine, "admin", tokens.new_secret(), project="default", role="admin")
    yield engine
    engine.dispose()


def asking(**inputs):
    return [{"id": name, "input": said, "expected": {"answer": "yes"}} for name, said in inputs.items()]


def push(engine, cases):
    return store.push(engine, ADMIN, "forms", {"cases.jsonl": jsonl(cases).encode()})


@pytest.fixture
def erasure_during_the_check(engine, monkeypatch):
    """Once called, the next push is overtaken while its environment is checked."""
    check = store._check

    def overtaken(*arguments):
        monkeypatch.setattr(store, "_check", check)
        with engine.begin() as db:
            erasing.erase(db, ADMIN, "forms", ErasureSpec(**SPEC))
        return check(*arguments)

    return lambda: monkeypatch.setattr(store, "_check", overtaken)


def test_a_push_that_an_erasure_overtakes_is_refused(engine, database_url, erasure_during_the_check):
    push(engine, asking(odile=STORY, ann="Hi."))
    erasure_during_the_check()
    with pytest.raises(BadInputError, match=r"cases\.jsonl:1: an admin has erased this case"):
        push(engine, asking(odile=STORY, ann="Hi.", bob="Hello."))
    assert columns_with(database_url, MARKER) == set()


def test_candidates_are_accepted_without_a_case_that_is_erased_meanwhile(
    engine, database_url, erasure_during_the_check
):
    push(engine, asking(odile=STORY, ann="Hi."))
    with engine.begin() as db:
        candidates.post(db, ADMIN, "forms", CandidateSpec(**asking(bob="Hello.")[0]))
        ids = db.exec_driver_sql("SELECT id FROM candidates").scalars().all()
    erasure_during_the_check()
    accepted = accepting.accept(engine, ADMIN, "forms", AcceptSpec(candidates=ids)).version
    assert (accepted.version, accepted.cases) == (2, 2)
    assert columns_with(database_url, MARKER) == set()


def test_a_push_of_known_content_waits_for_an_erasure_and_is_refused(engine, database_url):
    """It stores no version, but would store its notices, which quote the case."""

    def is_waiting():
        with psycopg.connect(database_url) as db:
            return db.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").fetchone()

    cases = [{"id": "odile", "input": STORY, "expected": {"fields": {"town": f"{MARKER}ville"}}}]
    assert MARKER in push(engine, cases).version.notices[0].message
    with ThreadPoolExecutor() as pool:
        with engine.begin() as db:
            erasing.erase(db, ADMIN, "forms", ErasureSpec(**SPEC))
            pushing = pool.submit(push, engine, cases)
            eventually(is_waiting)
        with pytest.raises(BadInputError, match="an admin has erased this case"):
            pushing.result()
    assert columns_with(database_url, MARKER) == set()


LOOKS_UP = {"type": "python", "function": "grade.py:is_right"}
MISFITS = {"type": "json_schema", "schema": "shape.json", "negate": True}
GRADE = """
import json, pathlib

def is_right(input, output):
    return json.loads(pathlib.Path(__file__).with_name("answers.json").read_text())[input] == output
"""
KEPT_FOR_PYTHON = ["answers.json", "shape.json"]


@pytest.mark.parametrize(
    ("name", "for_all", "for_odile", "for_ann", "kept"),
    [
        ("by-case", [], [], [LOOKS_UP], KEPT_FOR_PYTHON),
        ("by-manifest", [LOOKS_UP], [], [], KEPT_FOR_PYTHON),
        ("by-schema", [], [], [MISFITS], ["shape.json"]),
        ("by-nobody", [], [LOOKS_UP], [], []),
    ],
)
def test_a_file_that_a_grader_can_read_stays(service, name, for_all, for_odile, for_ann, kept):
    asked = f"Is {MARKER} of {name} a word?"
    cases = asking(odile=asked, ann="python")
    cases[0]["expected"]["graders"], cases[1]["expected"]["graders"] = for_odile, for_ann
    holding = {
        "answers.json": json.dumps({asked: "yes", "python": "yes"}),
        "scan.PDF": asked,
        "shape.json": json.dumps({"const": asked}),
    }
    manifest = {"import": {"file": "cases.jsonl"}, "grading": {"graders": for_all}}
    others = {"cases.jsonl": jsonl(cases), "test-set.yaml": json.dumps(manifest), "grade.py": GRADE}
    service.push(name, holding | others)

    extent = ok(service.http.post(f"/v1/test-sets/{name}/erasures", json=SPEC))["extent"]
    assert extent["files"] == [path for path in holding if path not in kept]
    assert extent["remaining"] == [f"{path} in {name}@1, which a grader can read" for path in kept]
    assert [trial["status"] for trial in service.trials(service.run(name)["job_id"])] == ["passed"]


PROMPT = "You are the intake assistant of Acme Ltd."
OWN, ANN, BOB, EVE = (f"{name} wants a refund" for name in (f"Odile {MARKER}", "Ann", "Bob", "Eve"))
RULES = "\n".join(f"Rule {n} is a good deal longer than what any customer says." for n in range(50))


def chat(text, prompt=PROMPT):
    return [{"role": "system", "content": prompt}, {"role": "user", "content": text}]


def headed(text, heading=PROMPT + "\n"):
    return heading + text


WORDINGS = {
    # The inputs of each version, of which the first is erased; a copy of it; and what is somebody else's.
    "one case": ([[chat(OWN)]], OWN, chat(EVE)),
    "two cases": ([[chat(OWN), chat(ANN)]], OWN, chat(EVE)),
    "three cases": ([[chat(OWN), chat(ANN), chat(BOB)]], OWN, chat(EVE)),
    "no other prompt": ([[chat(OWN), ANN]], OWN, chat(EVE)),
    "two prompts": ([[chat(OWN), chat(ANN), chat(BOB, "Be brief.")]], OWN, chat(EVE)),
    "an older prompt": (
        [[chat(OWN), chat(ANN)], [chat(OWN, "Be brief."), chat(ANN, "Be brief.")]],
        OWN,
        chat(EVE),
    ),
    "a prompt about the customer": (
        [[chat("Hi.", headed(OWN)), chat("Hello.", headed(ANN))]],
        OWN,
        chat("Hi.", headed(EVE)),
    ),
    "a heading": ([[headed(OWN), headed(ANN), headed(BOB)]], OWN, headed(EVE)),
    "a heading of many lines": ([[headed(one, RULES + "\n") for one in (OWN, ANN)]], OWN, RULES),
    "a heading on the same line": (
        [[headed(one, PROMPT * 3) for one in (OWN, ANN)]],
        headed(OWN, PROMPT * 3),
        headed(EVE, PROMPT * 3),
    ),
    "a heading and a word": ([[headed("Odile"), headed("Ann")]], headed("Odile"), headed("Eve")),
    "the other is a copy": ([[OWN, f"Again: {OWN}"]], OWN, EVE),
    "the other is a copy with another prompt": ([[chat(OWN), chat(OWN, "Be brief.")]], OWN, EVE),
    "one other is a copy": ([[chat(OWN), chat(OWN), chat(ANN)]], OWN, chat(EVE)),
    "one other has the same line": ([[f"{OWN}\nToday.", f"{OWN}\nSoon.", ANN]], OWN, EVE),
}


@pytest.mark.parametrize(("pushes", "copy", "unrelated"), WORDINGS.values(), ids=WORDINGS)
def test_only_what_has_a_cases_own_words_goes_with_it(engine, pushes, copy, unrelated):
    for own, *others in pushes:
        push(engine, asking(odile=own, **{f"c{n}": other for n, other in enumerate(others)}))
    with engine.begin() as db:
        for said in (copy, unrelated):
            candidates.post(db, ADMIN, "forms", CandidateSpec(input=said, confirmed={"urgent": True}))
            sampling.offer_reply(db, ADMIN, "forms", ReplySpec(input=said, output="Done.", rate=1))
    foreseen = erasing.dry_run(engine, ADMIN, "forms", ErasureSpec(**SPEC))
    assert (foreseen.candidates, foreseen.live_replies) == (1, 1)
    with engine.begin() as db:
        assert erasing.erase(db, ADMIN, "forms", ErasureSpec(**SPEC)).extent == foreseen
        left = "SELECT body -> 'input' FROM candidates UNION ALL SELECT reply -> 'input' FROM reviews"
        assert db.exec_driver_sql(left).scalars().all() == [unrelated] * 2


def test_a_case_that_was_erased_does_not_make_a_heading_look_rare(engine):
    push(engine, asking(odile=headed(OWN), ann=headed(ANN), bob=headed(BOB)))
    with engine.begin() as db:
        sampling.offer_reply(db, ADMIN, "forms", ReplySpec(input=headed(EVE), output="Done.", rate=1))
        for case_id in ("ann", "odile"):
            spec = ErasureSpec(case_id=case_id, reason="Asked.")
            assert erasing.erase(db, ADMIN, "forms", spec).extent.live_replies == 0


def test_the_command_counts_the_live_replies_that_would_go(service, trialyard):
    said = "Where is the parcel for Marrowby?"
    service.push("parcels", {"cases.jsonl": jsonl(asking(parcel=said))})
    ok(service.http.post("/v1/test-sets/parcels/replies", json={"input": said, "output": "Here.", "rate": 1}))
    assert "Candidates 0 Live replies 1 " in trialyard("erase", "parcels", "parcel", "--reason", "Asked.")
