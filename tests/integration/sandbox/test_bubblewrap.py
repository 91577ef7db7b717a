import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.integration.sandbox.playing import mark, processes_named, spinners, wait_until
from tests.integration.sandbox.poking import result_of
from workers.inside.supervisor import NOBODY
from workers.sandbox.backend import IsolationError, Limits
from workers.sandbox.bubblewrap import Bubblewrap
from workers.sandbox.folders import make_readable

CHECKOUT = Path(__file__).parents[3]
WORKER = """
import sys
from pathlib import Path
from tests.integration.sandbox.poking import result_of
from workers.sandbox.backend import Limits, SandboxError
from workers.sandbox.bubblewrap import Bubblewrap

backend = Bubblewrap(Path(sys.argv[1]), Limits(memory_mb=192, processes=12))
backend.probe()
for body in sys.argv[2:]:
    try:
        print(result_of(backend, body))
    except SandboxError as error:
        print(error)
backend.close()
"""


def test_a_missing_program_is_named_with_how_to_install_it(tmp_path):
    with pytest.raises(IsolationError, match=r"no bubblewrap program at .*/bwrap\. Install"):
        Bubblewrap(tmp_path / "bwrap", Limits()).probe()


@pytest.mark.parametrize(
    ("complaint", "contained", "advice"),
    [
        ("setting up uid map: Permission denied", False, "\nbubblewrap must be allowed.*AppArmor.*sysctl"),
        ("No permissions", True, "\nThis is a container.*seccomp=unconfined.*its host.*AppArmor"),
        ("Unknown option --size", True, "or later"),
    ],
)
def test_a_failed_probe_gives_the_complaint_and_the_remedy(
    tmp_path, monkeypatch, complaint, contained, advice
):
    monkeypatch.setattr("workers.sandbox.bubblewrap._CONTAINER_MARKS", [tmp_path] if contained else [])
    program = tmp_path / "bwrap"
    program.write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2\nexit 1\n")
    program.chmod(0o755)
    with (
        closing(Bubblewrap(program, Limits())) as backend,
        pytest.raises(IsolationError, match=f"(?s){complaint}.*{advice}"),
    ):
        backend.probe()


def test_only_python_is_mounted_and_none_of_its_installed_packages(bwrap):
    body = """
        import glob
        general = filter(os.path.exists, ["/etc", "/home", "/opt", "/root", "/sys", "/usr", "/var"])
        return [*general, *glob.glob("/python/*/*/*-packages/*")]
    """
    with closing(Bubblewrap(bwrap, Limits())) as backend:
        assert result_of(backend, body) == "[]"


def test_a_strict_umask_keeps_other_users_out_but_not_the_sandbox(bwrap, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = os.umask(0o077)
    try:
        with closing(Bubblewrap(bwrap, Limits())) as backend:
            assert result_of(backend, "return 1") == "1"
            assert [folder.stat().st_mode & 0o777 for folder in tmp_path.iterdir()] == [0o700]
    finally:
        os.umask(before)
    assert list(tmp_path.iterdir()) == []


def test_a_killed_worker_leaves_no_process_and_the_next_removes_its_files(bwrap, tmp_path, monkeypatch):
    name = mark()
    command = [sys.executable, "-c", WORKER, bwrap, spinners(name)]
    with subprocess.Popen(command, cwd=CHECKOUT, env=os.environ | {"TMPDIR": str(tmp_path)}) as worker:
        try:
            wait_until(lambda: len(processes_named(name)) == 2)
            family = psutil.Process(worker.pid).children(recursive=True)
            assert {process.uids().effective for process in processes_named(name)} != {0}
        finally:
            worker.kill()
    wait_until(lambda: all(map(has_ended, family)))

    [abandoned] = tmp_path.iterdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with closing(Bubblewrap(bwrap, Limits())) as backend:
        backend.probe()
        assert not abandoned.exists()


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def public_bwrap(bwrap):
    """A copy that any user can run, with the library that a conda build keeps beside it."""
    with tempfile.TemporaryDirectory() as name:
        folder, prefix = Path(name), bwrap.resolve().parents[1]
        for source in (bwrap.resolve(), *prefix.glob("lib/libcap.so*")):
            (folder / source.parent.name).mkdir(exist_ok=True)
            shutil.copy(source, folder / source.parent.name)
        make_readable(folder)
        [program] = folder.glob("*/bwrap")
        program.chmod(0o755)
        yield program


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as an ordinary user")
def test_an_ordinary_user_gets_the_same_isolation(public_bwrap):
    nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/", "capture_output": True}
    nobody["env"] = {"PYTHONPATH": f"{CHECKOUT}:{sysconfig.get_path('purelib')}"}
    python = Path("/usr/bin/python3")
    if not python.exists() or subprocess.run([python, "-c", "import pydantic, workers"], **nobody).returncode:
        pytest.skip("the user nobody cannot import our packages on the system's Python")
    expected = {
        "return [os.getuid(), os.path.exists('/etc')]": f"[{NOBODY}, false]",
        "return ctypes.CDLL(None).unshare(0x10000000)": "-1",
        "os.kill(1, signal.SIGSTOP); time.sleep(0.05); return ') T ' in open('/proc/1/stat').read()": "false",
        "open('/proc/1/mem', 'wb')": "Error",
        "for _ in range(200):\n if os.fork() == 0: time.sleep(30); os._exit(0)": "12 processes",
        "bytearray(1 << 30)": "192 MB of memory",
    }
    worker = subprocess.run([python, "-c", WORKER, public_bwrap, *expected], text=True, timeout=120, **nobody)
    assert worker.returncode == 0, worker.stderr
    for line, wanted in zip(worker.stdout.splitlines(), expected.values(), strict=True):
        assert wanted in line
