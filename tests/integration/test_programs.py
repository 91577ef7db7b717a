import subprocess
import sys

import pytest

from trialyard.embedded import programs
from trialyard.embedded.errors import StackError
from trialyard.embedded.servers import Postgres


def a_bwrap(folder, version):
    folder.mkdir()
    path = folder / "bwrap"
    path.write_text(f"#!/bin/sh\necho bubblewrap {version}\n")
    path.chmod(0o755)
    return path


def test_two_commands_fetch_once_over_what_an_interrupted_fetch_left(tmp_path, monkeypatch):
    name = programs.ensure().prefix.name
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    half_done = tmp_path / "my cache" / "trialyard" / name / "bin"
    half_done.mkdir(parents=True)
    for program in ("initdb", "postgres", "redis-server", "bwrap"):
        (half_done / program).touch()
    assert programs.find() is None

    command = [sys.executable, "-c", "from trialyard.embedded import programs; programs.ensure()"]
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True, umask=0o077) for _ in range(2)]
    said = "".join(each.communicate()[1] for each in both)

    assert [each.returncode for each in both] == [0, 0], said
    assert said.count("Fetching") == 1
    with Postgres(programs.find(), tmp_path / "data") as server:
        assert server.create_database()


def test_bwrap_is_the_chosen_one_then_a_recent_one_on_the_path_then_the_fetched_one(tmp_path, monkeypatch):
    old, recent = a_bwrap(tmp_path / "old", "0.4.1"), a_bwrap(tmp_path / "recent", "0.10.0")
    monkeypatch.setenv("PATH", str(old.parent))
    assert programs.bwrap() == programs.ensure().path("bwrap")
    monkeypatch.setenv("PATH", str(recent.parent))
    assert programs.bwrap() == recent
    monkeypatch.setenv("TRIALYARD_BWRAP", str(old))
    assert programs.bwrap() == old
    monkeypatch.setenv("TRIALYARD_BWRAP", str(tmp_path / "missing"))
    with pytest.raises(StackError, match=r"TRIALYARD_BWRAP: .*missing is not a program"):
        programs.bwrap()
