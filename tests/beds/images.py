"""Images built from this machine's package sources. Each stays in the Docker engine for the next run.

Raise a tag's number after changing what goes into it.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.beds.needs import CACHE, conda, making, need, need_docker, run

# Under `localhost`, so that no engine or cluster looks for them elsewhere.
PYTHON = "localhost/trialyard-test/python:1"
OLDEST_PYTHON = "localhost/trialyard-test/oldest-python:2"
BUSYBOX = "localhost/trialyard-test/busybox:1"

_PACKAGES = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates,tzdata"
_UNUSED = ("usr/share/doc", "usr/share/man", "usr/share/locale", "var/cache/apt", "var/lib/apt/lists")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def python():
    """Debian 12 with Python 3.11, pip and venv: what stands in for the public `python` image."""

    def fill(root):
        need("debootstrap", "unshare", root=True)
        # In a mount namespace, so that an interrupted build leaves nothing mounted in the folder.
        run("unshare", "-m", "debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", root)
        for folder in _UNUSED:
            shutil.rmtree(root / folder, ignore_errors=True)
        # As in the public image, pip may install beside Python.
        for marker in root.glob("usr/lib/python3*/EXTERNALLY-MANAGED"):
            marker.unlink()

    return _built(PYTHON, fill, f"ENV PATH={_PATH}", "ENV LANG=C.UTF-8", 'CMD ["python3"]')


def oldest_python():
    """Python 3.9 and the C library, without even a shell."""

    def fill(root):
        prefix = conda("python-3.9", "python 3.9.*")
        unused = shutil.ignore_patterns("include", "terminfo", "man", "site-packages", "*.a")
        shutil.copytree(prefix, root / "python", symlinks=True, ignore=unused)
        linked = run("ldd", prefix / "bin" / "python3").split()
        system = [Path(word) for word in linked if word.startswith(("/lib", "/usr/lib"))]
        for library in system:
            (root / library.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library.relative_to("/"))

    return _built(OLDEST_PYTHON, fill, "ENV PATH=/python/bin", "ENV PYTHONTZPATH=/python/share/zoneinfo")


def busybox():
    """It has no Python, and sleeps."""

    def fill(root):
        need("busybox")
        (root / "bin").mkdir()
        shutil.copy(shutil.which("busybox"), root / "bin")

    return _built(BUSYBOX, fill, "ENV PATH=/bin", 'ENTRYPOINT ["/bin/busybox", "sleep", "2147483647"]')


def _built(name, fill, *instructions):
    need_docker()
    with making(name.rpartition("/")[2]):
        if subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode:
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
                root.mkdir()
                root.chmod(0o755)
                fill(root)
                run("tar", "-C", root, "-cf", archive, ".")
                run("docker", "import", *(f"--change={line}" for line in instructions), archive, name)
    return name
