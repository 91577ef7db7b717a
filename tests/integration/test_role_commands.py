import socket

import pytest
from typer.testing import CliRunner

from trialyard.cli.app import app


@pytest.fixture
def trialyard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **variables: CliRunner().invoke(app, arguments, env=variables)


@pytest.mark.parametrize("role", ["api", "worker", "scheduler", "migrate"])
def test_a_role_names_the_variable_that_is_missing(trialyard, role):
    result = trialyard(role)
    assert result.exit_code == 2
    assert "TRIALYARD_DATABASE_URL is not set" in result.stderr


def test_a_url_of_the_wrong_kind_is_refused_without_showing_it(trialyard):
    result = trialyard("scheduler", TRIALYARD_DATABASE_URL="postgresql://", TRIALYARD_REDIS_URL=":hunter2@x")
    assert result.exit_code == 2
    assert "TRIALYARD_REDIS_URL must start with redis://" in result.stderr
    assert "hunter2" not in result.output


def test_a_database_out_of_reach_is_exit_4_without_the_password(trialyard):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/x"
        result = trialyard("migrate", TRIALYARD_DATABASE_URL=url)
    assert result.exit_code == 4
    assert "database is unavailable" in result.stderr
    assert "hunter2" not in result.output


def test_migrate_can_be_repeated(trialyard, database_url):
    assert [trialyard("migrate", TRIALYARD_DATABASE_URL=database_url).exit_code for _ in range(2)] == [0, 0]


def test_doctor_passes_a_sound_machine_and_names_a_key_without_showing_it(trialyard):
    result = trialyard("doctor", OPENAI_API_KEY="hunter2")
    assert result.exit_code == 0, result.output
    assert "a sandbox ran" in result.stdout
    assert "has its key in OPENAI_API_KEY" in result.stdout
    assert "hunter2" not in result.output


def test_doctor_reports_every_fault_at_once(trialyard, tmp_path):
    (tmp_path / "trialyard.toml").write_text("providers = [")
    (tmp_path / "a file").touch()
    result = trialyard("doctor", "--data-dir=a file", TRIALYARD_BWRAP="false", TRIALYARD_URL="nowhere")
    faults = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAULT")]
    assert faults == ["isolation", "settings", "data", "service"]
    assert result.exit_code == 4
