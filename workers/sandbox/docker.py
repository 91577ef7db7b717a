"""Sandboxes that are containers of a Docker engine."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

import docker
import structlog
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from urllib3.exceptions import HTTPError

from orchestrator.sandboxes.images import Image
from orchestrator.text import storable
from workers.inside.supervisor import NOBODY
from workers.sandbox import runtime
from workers.sandbox.attached import AttachedSandbox
from workers.sandbox.backend import MB, Bundle, IsolationError, SandboxError
from workers.sandbox.containers import (
    INSTALLATION_LABEL,
    WORKER_LABEL,
    Containers,
    Listed,
    Owner,
    not_pulled,
    not_started,
)
from workers.sandbox.parcels import COMMAND, Parcels
from workers.sandbox.settings import SandboxSettings

log = structlog.get_logger()

# The stubs of docker.APIClient leave half of its methods untyped.
_Api = Any

_FAULTS = (DockerException, HTTPError, OSError)
_CALL_SECONDS = 120
_EXIT_SECONDS = 10
_HEADER_BYTES = 8
# runc starts with threads of its own. The supervisor enforces a limit that is lower.
_FEWEST_PROCESSES = 12


class Docker(Containers):
    kind = "docker"
    advice = (
        "Docker must be running, and `docker info` must work for this user. DOCKER_HOST names another engine."
    )

    def __init__(self, settings: SandboxSettings, owner: Owner) -> None:
        super().__init__(settings, owner)
        self._pulling: dict[str, threading.Lock] = {}

    def probe(self) -> None:
        super().probe()
        # An engine drops, with only a warning, a limit that it cannot enforce.
        if not (self._engine["MemoryLimit"] and self._engine["PidsLimit"]):
            raise IsolationError(
                "trials cannot be isolated here: this Docker engine cannot limit memory and processes. "
                "A rootless one needs cgroup v2."
            )

    def listed(self) -> list[Listed]:
        with self._client() as api:
            found = api.containers(all=True, filters={"label": f"{INSTALLATION_LABEL}={self._installation}"})
        return [
            Listed(
                each["Id"], each["Labels"].get(WORKER_LABEL, ""), datetime.fromtimestamp(each["Created"], UTC)
            )
            for each in found
        ]

    def _pack(self, bundle: Bundle | None) -> Parcels:
        return Parcels(bundle, self._settings, own_user=False, has_network=False)

    def _resolve(self, image: str) -> str:
        with self._client() as api:
            try:
                held = api.inspect_image(image)
            except ImageNotFound:
                self._pull(api, image)
            else:
                # A tag may have moved in its registry. An image that was built here has none to ask.
                if _digest_name(image, held) and not Image.parse(image).digest:
                    try:
                        self._pull(api, image)
                    except SandboxError as error:
                        log.warning("using the engine's copy of an image", cause=str(error))
            held = api.inspect_image(image)
        return _digest_name(image, held) or str(held["Id"])

    @contextmanager
    def _attached(self, name: str, image: str, parcels: Parcels) -> Iterator[AttachedSandbox]:
        with ExitStack() as stack:
            with self._client() as api:
                try:
                    self._create(api, name, image, parcels)
                    # The library gives this one request no time limit.
                    api.post = partial(api.post, timeout=_CALL_SECONDS)
                    stream = api.attach_socket(name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
                    # The library hides the socket in a file, and keeps it open through its response.
                    stack.callback(stream._response.close)
                    connection = getattr(stream, "_sock", stream)
                    if not isinstance(connection, socket.socket):
                        raise SandboxError("DOCKER_HOST must be a unix:// or a tcp:// address")
                    api.start(name)
                except APIError as error:
                    raise not_started(image, _cause(error)) from None
            yield AttachedSandbox(connection, _Framing(), self._settings, lambda: self._ending(name))

    def _create(self, api: _Api, name: str, image: str, parcels: Parcels) -> None:
        description = self._describe(image, parcels)
        try:
            api.create_container_from_config(description, name)
        except ImageNotFound:
            if image.startswith("sha256:"):
                raise not_pulled(image, "it is in no registry, and this engine does not have it") from None
            with self._pulling.setdefault(image, threading.Lock()):
                try:
                    api.inspect_image(image)
                except ImageNotFound:
                    self._pull(api, image)
            api.create_container_from_config(description, name)

    def _describe(self, image: str, parcels: Parcels) -> dict[str, Any]:
        settings = self._settings
        disk, memory = settings.disk_mb * MB, parcels.memory_mb * MB
        sizes = parcels.folders | {"/tmp": disk}
        # The owner matters: runc takes the mode from the image's folder, or from one that Docker makes.
        scratch = f"exec,uid={NOBODY},gid={NOBODY}"
        return {
            "Image": image,
            "Entrypoint": COMMAND,
            "Cmd": [],
            "Healthcheck": {"Test": ["NONE"]},
            "Env": [f"{name}={value}" for name, value in runtime.VARIABLES.items()],
            "User": f"{NOBODY}:{NOBODY}",
            "WorkingDir": "/tmp",
            "Hostname": "sandbox",
            "Labels": self._labels,
            "OpenStdin": True,
            "StdinOnce": True,
            # Unlike the network `none` alone, this skips the engine's network set-up, which is slow.
            "NetworkDisabled": True,
            "HostConfig": {
                "NetworkMode": "none",
                "IpcMode": "private",
                "Init": False,
                "ReadonlyRootfs": True,
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "Runtime": settings.runtime_class or "",
                "Tmpfs": {path: f"{scratch},size={size}" for path, size in sizes.items()},
                "ShmSize": disk,
                "Memory": memory,
                "MemorySwap": memory,
                "OomScoreAdj": 1000,
                "NanoCpus": round(min(settings.cpus, self._engine["NCPU"]) * 10**9),
                "PidsLimit": max(settings.processes + 2, _FEWEST_PROCESSES),
                # Or the engine would keep every frame on its disk.
                "LogConfig": {"Type": "none"},
            },
        }

    def _pull(self, api: _Api, image: str) -> None:
        """On a thread that can be abandoned, as the library sets a pull no time limit."""
        failures: list[str] = []

        def pull() -> None:
            try:
                progress = api.pull(image, stream=True, decode=True)
                # Newer engines give only the detail.
                said = (step.get("errorDetail", {}).get("message") or step.get("error") for step in progress)
                failures.extend(filter(None, said))
            except _FAULTS as error:
                failures.append(_cause(error))

        thread = threading.Thread(target=pull, name="pull", daemon=True)
        thread.start()
        seconds = self._settings.start_seconds
        deadline = time.monotonic() + seconds
        while thread.is_alive():
            if self._leaving.is_set():
                raise not_pulled(image, "the worker is stopping")
            if time.monotonic() > deadline:
                raise not_pulled(image, f"it took more than {seconds:g} s")
            thread.join(0.5)
        if failures:
            raise not_pulled(image, failures[0])

    def _ending(self, name: str) -> int | str:
        try:
            with self._client() as api:
                status: int = api.wait(name, timeout=_EXIT_SECONDS)["StatusCode"]
                short_of_memory = status == 137 and api.inspect_container(name)["State"]["OOMKilled"]
        except SandboxError as error:
            return f"was lost ({error})"
        return "was killed for lack of memory" if short_of_memory else status

    def _remove(self, name: str) -> None:
        with self._client() as api, suppress(NotFound):
            api.remove_container(name, v=True, force=True)

    @cached_property
    def _version(self) -> str:
        with closing(docker.from_env(timeout=_CALL_SECONDS)) as client:
            return client.api.api_version

    @cached_property
    def _engine(self) -> dict[str, Any]:
        with self._client() as api:
            return dict(api.info())

    @contextmanager
    def _client(self) -> Iterator[_Api]:
        """A new one each time: a shared one closes connections that other threads are about to use."""
        try:
            with closing(docker.from_env(version=self._version, timeout=_CALL_SECONDS)) as client:
                client.api.trust_env = False
                yield client.api
        except _FAULTS as error:
            path = _dead_socket(error)
            cause = f"no Docker engine is listening at {path}" if path else f"Docker failed: {_cause(error)}"
            raise SandboxError(storable(cause, 1000)) from error


class _Framing:
    """Input goes as it is. Output has a header: its channel, three zeros and its length."""

    def wrap(self, data: bytes) -> bytes:
        return data

    def end_of_input(self) -> None:
        return None

    def take(self, received: bytearray) -> tuple[int, bytes] | None:
        end = _HEADER_BYTES + int.from_bytes(received[4:_HEADER_BYTES])
        if len(received) < end:
            return None
        frame = received[0], bytes(received[_HEADER_BYTES:end])
        del received[:end]
        return frame


def _digest_name(image: str, held: dict[str, Any]) -> str | None:
    wanted = Image.parse(image)
    digests = [
        found.digest
        for found in map(Image.parse, held["RepoDigests"] or ())
        if found.repository == wanted.repository
    ]
    digest = wanted.digest or next(iter(digests), None)
    return digest and f"{wanted.repository}@{digest}"


def _dead_socket(error: BaseException) -> str | None:
    """The path of the engine's socket, if the error comes of its being absent or abandoned."""
    if not isinstance(error, FileNotFoundError | ConnectionRefusedError):
        return _dead_socket(error.__context__) if error.__context__ else None
    # The error lacks the path, which may come from a context. Given a version, a client does not connect.
    with suppress(*_FAULTS), closing(docker.from_env(version=DEFAULT_DOCKER_API_VERSION)) as client:
        return getattr(client.api.get_adapter(client.api.base_url), "socket_path", None)
    return None


def _cause(error: Exception) -> str:
    return str(error.explanation if isinstance(error, APIError) and error.explanation else error)
