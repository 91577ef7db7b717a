"""The embedded stack's stand-ins for what only Linux has, run here by saying that this is macOS."""

import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.service import eventually
from trialyard.embedded import launcher
from trialyard.embedded.control import socket_path
from trialyard.embedded.folder import DataFolder

LAUNCH = (
    f"import runpy, sys; sys.platform = 'darwin'; runpy.run_path({launcher.__file__!r}, run_name='__main__')"
)
PARENT = f"""
import os, subprocess, sys
program = [sys.executable, "-uc", "import os, time; print(os.getpid()); time.sleep(120)"]
subprocess.run([sys.executable, "-c", {LAUNCH!r}, str(os.getpid()), "9", "--", *program])
"""


def test_a_program_ends_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        program = psutil.Process(int(parent.stdout.readline()))
        assert program.children() == []
        parent.kill()

    def has_ended():
        try:
            return program.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended, 30)


def test_the_control_socket_has_a_short_name_in_a_folder_with_a_long_one(tmp_path, monkeypatch):
    folder = DataFolder(tmp_path / ("long" * 40))
    folder.prepare()
    monkeypatch.setattr(sys, "platform", "darwin")
    with socket.socket(socket.AF_UNIX) as listener, socket_path(folder) as path:
        listener.bind(path)
    assert (folder.run / "control").is_socket()
    assert not Path(path).parent.exists()
