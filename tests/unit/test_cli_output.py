"""What the command prints, and what it does with no service at all."""

import os
import subprocess
import sys
from decimal import Decimal

import pytest
from typer.testing import CliRunner

import trialyard
from api.web import formats
from orchestrator.numerals import percent, usd
from trialyard.cli.app import app
from trialyard.cli.terminal import pairs, say

HEAVY = ("anthropic", "openai", "celery", "sqlalchemy", "psycopg", "fastapi", "rattler")


def modules_loaded_by(code, *arguments, **environment):
    probe = f"import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules)); {code}"
    done = subprocess.run(
        [sys.executable, "-c", probe, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    return done.returncode, set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(("argument", "exit_code"), [("--help", 0), ("jobs", 2)])
def test_help_and_client_commands_load_none_of_the_service(argument, exit_code):
    code = "from trialyard.__main__ import main; main()"
    status, modules = modules_loaded_by(code, argument, TRIALYARD_URL="nowhere", TRIALYARD_TOKEN="t")
    assert status == exit_code
    assert "trialyard.client" in modules
    assert modules.isdisjoint(HEAVY)


def test_the_package_loads_its_public_names_only_when_asked():
    _, modules = modules_loaded_by("import trialyard")
    assert "trialyard" in modules
    assert modules.isdisjoint({"httpx2", "pydantic"})
    names = ["Client", "ClientError", "JobSpec", "NoServiceError", "RegradeSpec", "RetrySpec", "ServiceError"]
    assert [getattr(trialyard, name).__name__ for name in trialyard.__all__] == names


def test_markup_and_terminal_escapes_are_shown_and_not_obeyed(capsys):
    text = "[red]a[/nope] :smile: \x1b[2J\x9b\r\x07\u202e\ud800 é"
    say(text)
    pairs([("label", text)])
    shown = r"[red]a[/nope] :smile: \x1b[2J\x9b\r\x07\u202e\ud800 é"
    assert capsys.readouterr().out.count(shown) == 2


@pytest.mark.parametrize(
    ("amount", "shown"),
    [
        ("0", "$0.00"),
        ("0E-12", "$0.00"),
        ("0.5", "$0.50"),
        ("0.00028", "$0.00028"),
        ("0.9996", "$1.00"),
        ("-0.0125", "-$0.0125"),
        ("1234.567", "$1,234.57"),
    ],
)
def test_a_small_cost_is_not_rounded_to_nothing(amount, shown):
    assert usd(Decimal(amount)) == shown


def test_only_every_trial_reads_as_a_hundred_percent():
    shares = (0, 0.0001, 0.42, 0.9999, 1)
    assert [formats.percent(share) for share in shares] == ["0%", "<0.1%", "42%", ">99.9%", "100%"]
    shown = [percent(share) for share in shares]
    assert shown == ["0.0%", "<0.1%", "42.0%", ">99.9%", "100.0%"]


def test_init_writes_nothing_if_it_would_overwrite_anything(tmp_path):
    (tmp_path / "test-set").mkdir()
    mine = tmp_path / "test-set" / "cases.jsonl"
    mine.write_text("mine")
    result = CliRunner().invoke(app, ["init", str(tmp_path)])
    assert result.exit_code == 2
    assert f"{mine}: already exists" in result.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", "absent.yaml"], "absent.yaml: No such file"),
        (["run", "."], ".: Is a directory"),
        (["push", "absent"], "absent: no such file or folder"),
        (["demo", "--model", "gpt"], "--model: a model is written provider/model"),
        (["demo", "--serve"], "--serve: runs only the recorded samples, so it takes no --json"),
        (["retry", "j1", "--budget-usd", "lots"], "--budget-usd: "),
        (["regrade", "j1", "--test-set", "a b"], "--test-set: "),
        (["regrade", "j1", "--judge", "gpt"], "Error: --judge: a model is written provider/model"),
        (["push", "a.csv", "--header-row", "0"], "Error: --header-row: "),
        (["models", "compare", "a/b", "--with", "gpt"], "Error: --with: "),
        (["jobs"], "TRIALYARD_TOKEN must be set"),
    ],
)
def test_a_mistake_is_one_line_on_stderr_and_exit_code_2(arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, [*arguments, "--json"], env={"TRIALYARD_URL": "nowhere"})
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert complaint in line


@pytest.mark.parametrize(
    ("test_set", "options", "name"),
    [
        ("a b", ["--model", "a/b"], "TEST_SET"),
        ("a", ["--model", "gpt"], "--model"),
        ("a", ["--model", "a/b", "--budget-usd", "lots"], "--budget-usd"),
    ],
)
def test_a_bad_value_for_a_draft_is_named_as_it_was_typed(test_set, options, name, tmp_path):
    (examples := tmp_path / "done.txt").write_text("Asked. Done.")
    arguments = ["draft", test_set, str(examples), *options]
    result = CliRunner().invoke(app, arguments, env={"TRIALYARD_URL": "nowhere"})
    assert result.stderr.startswith(f"Error: {name}: ")
