"""Trialyard's image from deploy/Dockerfile, and stand-ins for the public images that are deployed beside it.

A stand-in holds the real program, and takes the variables, arguments and folders that its public image does.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.beds import images, monitoring
from tests.beds.needs import CACHE, making, run
from trialyard.embedded import programs

CHECKOUT = Path(__file__).parents[2]

_HOME = "localhost/trialyard-test"
_BUILD = ("docker", "build", "--network=none", "--force-rm")
_SERVERS_ENTRY = """#!/bin/sh -e
if [ "$1" = postgres ] && [ ! -e "$PGDATA" ]; then
    echo "${POSTGRES_PASSWORD:?}" >/tmp/password
    initdb --no-sync --username "$POSTGRES_USER" --pwfile /tmp/password --auth-host scram-sha-256
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
fi
exec "$@"
"""
_LOST = """
import importlib.metadata, os, re
unneeded = re.compile(r"kubernetes/aio/|numpy/(\\w+/)?tests/|.*\\.pyc$")
for package in importlib.metadata.distributions():
    for line in package.read_text("RECORD").splitlines():
        path = line.rsplit(",", 2)[0].strip('"')
        if not unneeded.match(path) and not os.path.exists(package.locate_file(path)):
            print(path)
"""


@cache
def trialyard():
    """The engine's own cache makes this quick while the lock file stays the same."""
    name = f"{_HOME}/trialyard:{_digest(str(CHECKOUT))}"
    bases = [f"--build-arg=BASE_IMAGE={images.python()}", f"--build-arg=BUILD_IMAGE={_with_wheels()}"]
    with making("trialyard-image"):
        # An engine on fuse-overlayfs now and then leaves a file out of a layer, and caches that layer.
        for afresh in ([], ["--no-cache"], ["--no-cache"]):
            run(*_BUILD, *afresh, *bases, "-fdeploy/Dockerfile", "-t", name, ".", cwd=CHECKOUT)
            lost = run("docker", "run", "--rm", "--network=none", "--entrypoint=python", name, "-c", _LOST)
            if not lost:
                return name
    raise AssertionError(f"the image lacks files that pip installed:\n{lost}")


def _with_wheels():
    """This machine's pip fetches them, so that no image learns of its index, proxy or certificates."""
    # The image's Python is 3.11.2, whichever runs the tests.
    pins = (CHECKOUT / "requirements.lock").read_text()
    pins = re.sub(r"(?m) ; python_full_version < \S*$|^.* ; python_full_version >= .*$", "", pins)

    def fill(folder):
        (folder / "pins").write_text(pins)
        options = ["--no-deps", "--only-binary=:all:", f"--dest={folder / 'wheels'}"]
        run(sys.executable, "-m", "pip", "download", *options, *_for_debian_12(), "-r", folder / "pins")

    lines = ["COPY wheels /wheels", "ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"]
    return _on_python("wheels", fill, *lines, made_of=pins)


def _for_debian_12():
    machine = run("uname", "-m")
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, 37))]
    return ["--python-version=3.11", *(f"--platform={platform}_{machine}" for platform in platforms)]


@cache
def servers():
    """Both `postgres` and `redis`."""
    prefix = programs.ensure().prefix

    def fill(folder):
        unused = shutil.ignore_patterns("include", "terminfo", "man", "doc", "*.a")
        shutil.copytree(prefix, folder / "programs", symlinks=True, ignore=unused)
        (folder / "entry").write_text(_SERVERS_ENTRY)

    return _on_python(
        "servers",
        fill,
        # The programs have their folder's path built in.
        f'COPY ["programs", "{prefix}"]',
        "COPY entry /entry",
        f"RUN chmod 755 /root /entry && chmod -R a+rX '{prefix}' && install -d -o nobody /var/lib/postgresql",
        f'ENV PATH="{prefix}/bin:$PATH" PGDATA=/var/lib/postgresql/18/docker',
        "USER 65534",
        'ENTRYPOINT ["/entry"]',
        'CMD ["postgres"]',
        made_of=_SERVERS_ENTRY,
    )


def prometheus():
    return _monitor("prometheus", "prometheus")


def alertmanager():
    return _monitor("alertmanager", "prometheus-alertmanager")


def _monitor(name, debian_name):
    def fill(folder):
        program = monitoring.programs()[debian_name]
        shutil.copy(program, folder / name)
        shutil.copytree(program.parents[1] / "share/prometheus", folder / "share", symlinks=True)

    return _on_python(
        name,
        fill,
        f"COPY {name} /bin/",
        "COPY share /usr/share/prometheus",
        f"RUN install -d -o nobody /{name}",
        f"WORKDIR /{name}",
        "USER nobody",
        f'ENTRYPOINT ["/bin/{name}"]',
    )


def _on_python(kind, fill, *instructions, made_of=""):
    definition = "\n".join([f"FROM {images.python()}", *instructions])
    name = f"{_HOME}/{kind}:{_digest(definition + made_of)}"
    with making(f"{kind}-image"):
        if subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode:
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                fill(Path(scratch))
                Path(scratch, "Dockerfile").write_text(definition)
                run(*_BUILD, "-t", name, scratch)
    return name


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]
