"""What the beds need of the machine, and the folder where they keep what is slow to make."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest

from trialyard.embedded.locks import lock
from trialyard.embedded.programs import user_folder

CACHE = user_folder("XDG_CACHE_HOME", ".cache") / "test-beds"


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(*programs, root=False):
    if missing := [name for name in programs if not shutil.which(name)]:
        lacking(f"needs {', '.join(missing)}; .ci/beds installs what the test beds need")
    if root and os.geteuid() != 0:
        lacking("needs root")


def need_docker():
    need("docker")
    if subprocess.run(["docker", "version"], capture_output=True).returncode:
        lacking("needs a running Docker engine")


def run(*command, **options):
    """What the command printed."""
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout.strip()


@contextmanager
def making(name):
    """So that test runs side by side make each thing once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with lock(CACHE / f"{name}.lock", 1800):
        yield CACHE / name


def conda(name, *specs):
    """A cached folder with these packages from conda-forge. Other specs need another name."""
    with making(name) as prefix:
        if not (prefix / "fetched").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
                run(sys.executable, "-m", "trialyard.embedded.fetch", prefix, downloads, *specs)
            (prefix / "fetched").touch()
    return prefix
