"""Resolving, installing and mounting packages, with the real pip and an index of our own."""

import io
import os
import platform
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from orchestrator.dependencies.reading import read_requirements
from orchestrator.testsets.graders import Function
from tests.beds import images
from tests.package_index import PackageIndex
from workers.dependencies.index import PackagesError, UnsatisfiedError
from workers.dependencies.installer import Installer
from workers.interrupt import Interrupt
from workers.sandbox.backend import Bundle
from workers.sandbox.grading import run_grader

PASSWORD = "index-secret-7d1e5b"
LOOK = b"""
import os, subprocess, sys, beads, extra

def look():
    child = subprocess.run(["python3", "-c", "import beads, extra; print(beads.STEP)"], capture_output=True)
    try:
        open(beads.__file__, "a")
    except OSError:
        seen = [child.stdout.split()[-1].decode(), os.path.exists(beads.__cached__), sys.greeted]
        return {"pass": True, "reason": repr(seen)}
"""


@pytest.fixture
def index(monkeypatch):
    with PackageIndex(PASSWORD) as serving:
        monkeypatch.setenv("PIP_INDEX_URL", serving.url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_RETRIES", "0")
        for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
            monkeypatch.delenv(name, raising=False)
        yield serving


@pytest.fixture
def new_installer(new_backend):
    with ExitStack() as stack:
        yield lambda backend=None, **settings: stack.enter_context(
            closing(Installer(backend or new_backend("bubblewrap", packages=settings)))
        )


def resolve(installer, text, image=None):
    return installer.resolve(read_requirements("requirements.txt", text.encode()), image, Interrupt())


def folder_of(installer, lock):
    with installer.providing(Bundle("empty", {}, lock), None, Interrupt()) as bundle:
        return bundle.installed.folder


def source_archive(marker):
    packed, code = io.BytesIO(), f"open({str(marker)!r}, 'w')".encode()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("built-1.0/setup.py")
        member.size = len(code)
        archive.addfile(member, io.BytesIO(code))
    return packed.getvalue()


def test_packages_are_compiled_read_only_and_run_only_inside(index, new_installer, backend, tmp_path):
    outside = f"os.access({str(tmp_path)!r}, 0) and os.mkdir({str(tmp_path / 'ran')!r})"
    hook = f"import os, sys; sys.greeted = 1; print('hi'); {outside}"
    files = {"beads.pth": hook, "beads-1.0.data/purelib/extra.py": "", "beads/old.py": "print 1"}
    hashes = {index.publish("beads", code="STEP = 7", files=files)}
    hashes.add(index.publish("beads", tag="cp38-cp38-manylinux2014_aarch64"))
    image = backend.pin(None)
    installer = new_installer(backend)
    lock = resolve(installer, "beads\nabsent; sys_platform == 'win32'", image).lock
    assert [(str(pin), set(pin.sha256)) for pin in lock.packages] == [("beads==1.0", hashes)]
    with installer.providing(Bundle("look", {"own.py": LOOK}, lock), image, Interrupt()) as bundle:
        found = run_grader(
            lambda: backend.open(bundle, image),
            Function(type="python", function="own.py:look"),
            {"output": 1},
        )
    assert "['7', True, 1]" in repr(found)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("wanted", "said"),
    [
        ("built", "No matching distribution found for built"),
        ("sly", "built is required by URL"),
        ("climber", "leaves the wheel"),
        ("huge", "the packages pass 1 MB"),
        (f"huge --hash=sha256:{'0' * 64}", "no wheel of huge 1.0 has one of the hashes given"),
        ("needy\nhuge==1.0", "cannot be installed from wheels"),
    ],
)
def test_what_cannot_be_installed_is_refused_and_nothing_of_it_runs(
    index, new_installer, tmp_path, wanted, said
):
    index.files["built-1.0.tar.gz"] = source_archive(tmp_path / "ran")
    index.publish("sly", requires=[f"built @ http://{index.address}/files/built-1.0.tar.gz"])
    index.publish("climber", files={"../../out.py": ""})
    index.publish("huge", code="#" * 2_000_000)
    index.publish("needy", requires=["huge>1"])
    found = resolve(new_installer(max_mb=1), wanted)
    assert found.lock is None
    assert said in found.refusal
    assert "/files/built-1.0.tar.gz" not in index.asked
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("fault", "said"), [("status", "503"), ("password", "401"), ("closed", "refused")])
def test_an_index_that_is_down_is_a_fault_that_shows_no_credential(
    index, new_installer, monkeypatch, fault, said
):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("/simple", f"/{PASSWORD}/simple"))
    index.publish("beads")
    if fault == "closed":
        index.__exit__()
    else:
        setattr(index, fault, 503)
    with pytest.raises(PackagesError, match=f"the package index is down or refuses us: .*{said}") as raised:
        resolve(new_installer(), "beads")
    assert PASSWORD not in str(raised.value)


def test_a_lock_is_fetched_once_dropped_past_the_bound_and_never_replaced_by_other_bytes(
    index, new_installer
):
    for name in ("one", "two"):
        index.publish(name, files={"weights.bin": "0" * 700_000})
    one, two = (resolve(new_installer(), name).lock for name in ("one", "two"))
    installer = new_installer(cache_mb=1)
    index.asked.clear()
    with ThreadPoolExecutor(4) as pool:
        (first,) = set(pool.map(lambda _: folder_of(installer, one), range(4)))
    assert index.asked.count("/files/one-1.0-py3-none-any.whl") == 1
    assert folder_of(installer, two).exists()
    assert not first.exists()
    index.publish("one", code="changed = True")
    with pytest.raises(UnsatisfiedError, match="DO NOT MATCH THE HASHES"):
        folder_of(installer, one)


def test_pip_gets_no_key(index, new_installer, monkeypatch, tmp_path):
    program = tmp_path / "python"
    program.write_text(f"#!/bin/sh\nexport -p > {tmp_path}/seen\nexit 1")
    program.chmod(0o755)
    installer = new_installer(index_url="http://127.0.0.1/chosen")
    monkeypatch.setenv("ANY_NAME", "sk-a-key")
    monkeypatch.setattr(sys, "executable", str(program))
    with pytest.raises(PackagesError):
        resolve(installer, "beads")
    assert "/chosen" in (tmp_path / "seen").read_text()
    assert "sk-a-key" not in (tmp_path / "seen").read_text()


@pytest.mark.heavy
def test_wheels_and_markers_fit_the_images_python(index, new_installer, new_backend):
    backend = new_backend("docker", image=images.oldest_python())
    machine = platform.machine()
    index.publish(
        "beads", "1.0", requires=["old; python_version < '3.10'"], tag=f"cp39-cp39-manylinux2014_{machine}"
    )
    index.publish("beads", "2.0", tag=f"cp311-abi3-manylinux2014_{machine}")
    index.publish("old")
    lock = resolve(new_installer(backend), "beads", backend.pin(None)).lock
    assert [str(pin) for pin in lock.packages] == ["beads==1.0", "old==1.0"]
    assert lock.resolved_for == f"Python 3.9 on {machine}"
