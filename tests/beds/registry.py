"""A real image registry on loopback, which wants a password."""

import base64
import json
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.beds.needs import need, run
from tests.service import eventually

_USER, _PASSWORD = "tester", "test-registry-password"


@dataclass(frozen=True)
class Registry:
    port: int
    login: Path
    """A folder for DOCKER_CONFIG. Its config.json also serves as a pull secret."""

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    def push(self, image, name):
        """The digest reference of what `name` now is there. The engine is left without that name."""
        tagged = f"{self.host}/{name}"
        run("docker", "tag", image, tagged)
        try:
            said = run("docker", "--config", self.login, "push", tagged)
        finally:
            run("docker", "rmi", tagged)
        return f"{tagged.rpartition(':')[0]}@{said.rpartition('digest: ')[2].split()[0]}"


@contextmanager
def started(folder):
    need("docker-registry", "htpasswd")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        registry = Registry(probe.getsockname()[1], folder)
    login = {"auth": base64.b64encode(f"{_USER}:{_PASSWORD}".encode()).decode()}
    (folder / "config.json").write_text(json.dumps({"auths": {registry.host: login}}))
    run("htpasswd", "-Bbc", folder / "users", _USER, _PASSWORD)
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
        "http": {"addr": registry.host},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}},
    }
    (folder / "registry.yaml").write_text(json.dumps(settings))
    command = ["docker-registry", "serve", folder / "registry.yaml"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            eventually(lambda: "listening on" in (folder / "log").read_text())
            yield registry
        finally:
            server.kill()
