"""What the command makes of the user's files, before any service is involved."""

import os
from pathlib import Path

import pytest

from orchestrator.errors import BadInputError, TooLargeError
from orchestrator.versions.uploads import MAX_FILES, MAX_UPLOAD_BYTES
from trialyard.cli.job_file import JobFile
from trialyard.cli.uploads import prepare

CASE = '{"id": "a", "input": "Hi", "expected": {"answer": "Hello"}}\n'
RECORDING = '{"recording": 1}\n'
PIPELINE = "steps: [{name: answer}]\n"
JOB = "test_set: ./quiz\nmodels: {default: local/m}\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("files", "path", "kind", "name"),
    [
        ({"quiz/cases.jsonl": CASE}, "quiz", "test_set", "quiz"),
        ({"quiz/cases.jsonl": CASE}, "quiz/cases.jsonl", "test_set", "quiz"),
        ({"quiz/cases.jsonl": CASE, "quiz/test-set.yaml": "name: exam"}, "quiz", "test_set", "exam"),
        ({"My first (quiz).jsonl": "\ufeff\n" + CASE}, "My first (quiz).jsonl", "test_set", "My-first-quiz"),
        ({"monday.jsonl": RECORDING}, "monday.jsonl", "recording", "monday"),
        ({"terse.yml": PIPELINE}, "terse.yml", "pipeline", "terse"),
        ({"p/pipeline.yaml": PIPELINE + "name: intake"}, "p", "pipeline", "intake"),
    ],
)
def test_kind_and_name_come_from_the_content_and_then_the_path(files, path, kind, name):
    write(files)
    upload = prepare(Path(path))
    assert (upload.kind, upload.name) == (kind, name)


def test_a_file_of_no_known_kind_asks_for_one():
    write({"notes.jsonl": "{not json"})
    with pytest.raises(BadInputError, match=r"notes\.jsonl: cannot tell .* --kind"):
        prepare(Path("notes.jsonl"))
    assert prepare(Path("notes.jsonl"), "test_set").name == "notes"


def test_a_test_set_leaves_behind_what_is_only_kept_in_its_folder():
    kept = {"cases.jsonl": CASE, "environment/tools.py": "", "environment/log.jsonl": '{"calls": 3}'}
    left = {".env": "KEY=1", "environment/__pycache__/tools.pyc": "", "venv/pyvenv.cfg": ""}
    write(kept | left | {"job.yaml": JOB, "replies.jsonl": RECORDING, "pipeline.yaml": PIPELINE})
    os.mkfifo("pipe.jsonl")
    assert set(prepare(Path()).sources) == set(kept)


def test_a_pipeline_takes_the_files_beside_it_but_never_the_expected_answers():
    answers = {"quiz/cases.jsonl": CASE, "data/more.jsonl": CASE, "replies.jsonl": RECORDING}
    write(answers | {"terse.yaml": PIPELINE, "job.yaml": JOB, "prompts/system.md": "Be brief."})
    assert prepare(Path("terse.yaml")).sources == {
        "pipeline.yaml": Path("terse.yaml"),
        "prompts/system.md": Path("prompts/system.md"),
    }


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("../private.txt", "leaves the folder"),
        (".", "in a circle"),
        ("link", "in a circle"),
        ("x", "nowhere"),
    ],
)
def test_a_link_must_lead_to_something_in_the_folder(target, complaint):
    write({"quiz/cases.jsonl": CASE, "private.txt": "mine"})
    Path("quiz/link").symlink_to(target)
    with pytest.raises(BadInputError, match=f"quiz/link: .*{complaint}"):
        prepare(Path("quiz"))


def test_a_link_within_the_folder_is_sent_as_a_file():
    write({"quiz/v2.txt": CASE})
    Path("quiz/cases.jsonl").symlink_to("v2.txt")
    assert prepare(Path("quiz")).sources["cases.jsonl"].read_text() == CASE


def test_a_folder_past_the_upload_limits_is_refused_unread():
    write({"big/cases.jsonl": CASE, "big/state.bin": ""})
    os.truncate("big/state.bin", MAX_UPLOAD_BYTES)
    write({f"many/{number}.txt": "" for number in range(MAX_FILES + 1)})
    for folder in ("big", "many"):
        with pytest.raises(TooLargeError, match=f"{folder}: an upload holds at most"):
            prepare(Path(folder), "test_set")


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        (JOB + "trails: 3\n", "evals/job.yaml:3: trails: unknown key"),
        (JOB + "caps:\n  usd: -1\n", "evals/job.yaml:4: caps.usd: "),
        (
            JOB + "pipeline: terse.yaml\n",
            "evals/job.yaml:3: pipeline: there is no file or folder evals/terse",
        ),
        (
            "test_set: quiz\nmodels:\n  default: replay/./old\n",
            "evals/job.yaml:3: models.default: there is no",
        ),
        ("test_set: quiz\nmodels: {default: gpt}\n", "evals/job.yaml:2: models.default: a model is written"),
        ('test_set: "a\\0b"\n', "evals/job.yaml:1: test_set: there is no"),
        ("- quiz\n", "evals/job.yaml: must be a mapping with `test_set`"),
    ],
)
def test_a_mistake_in_a_job_file_is_named_with_its_line(job, complaint):
    write({"evals/quiz/cases.jsonl": CASE, "evals/job.yaml": job})
    with pytest.raises(BadInputError) as caught:
        JobFile(Path("evals/job.yaml"))
    assert str(caught.value).startswith(complaint)


@pytest.mark.parametrize("name", ["quiz.csv", "quiz.xlsx", "quiz.jsonl"])
def test_cases_given_in_place_of_a_job_file_are_told_apart(name):
    write({name: CASE})
    with pytest.raises(BadInputError, match=f"^{name}: holds cases; .* `test_set: {name}`"):
        JobFile(Path(name))


def test_a_pipeline_takes_a_table_to_look_things_up_in_but_no_table_of_answers():
    write({"terse.yaml": PIPELINE, "people.csv": "email,name\na,b", "quiz.csv": "question,answer\na,b"})
    assert set(prepare(Path("terse.yaml")).sources) == {"pipeline.yaml", "people.csv"}
