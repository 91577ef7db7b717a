"""A Docker engine of the benchmark's own, from Debian 13. Inspect needs a newer one than Debian 12 has.

It runs in network, mount and process namespaces of its own, and so leaves the machine's engine alone.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.beds.needs import CACHE, making, need, run
from tests.service import eventually

_START = """
set -e
cd "$1"
mount --bind . . && cd "$1"
mount -t proc proc proc && mount -t tmpfs tmpfs run
mount --rbind /sys sys && mount --rbind /dev dev && mount --bind "$2" srv
pivot_root . mnt && umount --lazy /mnt
exec dockerd --host unix:///srv/docker.sock --data-root /srv/data --iptables=false --bridge none
"""


@contextmanager
def newer_engine(image: str) -> Iterator[None]:
    """Meanwhile `DOCKER_HOST` names it, and it has a copy of the machine's image."""
    root = _installed()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        run("docker", "save", "--output", f"{folder}/image.tar", image)
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child"]
        with (
            Path(CACHE, "engine.log").open("w") as log,
            subprocess.Popen([*apart, "sh", "-c", _START, "sh", root, folder], stderr=log) as engine,
            mock.patch.dict(os.environ, DOCKER_HOST=f"unix://{folder}/docker.sock"),
        ):
            try:
                eventually(lambda: not subprocess.run(["docker", "info"], capture_output=True).returncode)
                run("docker", "load", "--input", f"{folder}/image.tar")
                yield
            finally:
                engine.kill()


def compose() -> Path:
    return _installed() / "usr/libexec/docker/cli-plugins/docker-compose"


def _installed() -> Path:
    with making("docker-debian-13") as root:
        if not (root / "installed").exists():
            need("debootstrap", "unshare", root=True)
            shutil.rmtree(root, ignore_errors=True)
            wanted = "--include=docker.io,docker-compose"
            run("unshare", "-m", "debootstrap", "--variant=minbase", wanted, "trixie", root)
            (root / "installed").touch()
    return root
