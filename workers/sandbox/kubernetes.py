"""Sandboxes that are pods of a Kubernetes cluster."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import structlog

from orchestrator.sandboxes.images import Image
from workers.inside.supervisor import SCRATCH
from workers.sandbox import runtime
from workers.sandbox.attached import AttachedSandbox
from workers.sandbox.backend import MB, Bundle, SandboxError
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
from workers.sandbox.pods import ClusterError, Container, Pods, Status
from workers.sandbox.settings import SandboxSettings

log = structlog.get_logger()

_CONTAINER = "sandbox"
_EXIT_SECONDS = 30
_FIRST_USER, _USERS = 10**9, 10**9
_NOT_PULLED = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_NOT_CREATED = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")

_PullPolicy = Literal["Always", "IfNotPresent", "Never"]


class _PullError(SandboxError):
    pass


class Kubernetes(Containers):
    kind = "kubernetes"
    advice = (
        "In the namespace under [sandbox.kubernetes], the worker must be allowed to create, get, list and "
        "delete pods, to get and create pods/attach, and to list events."
    )

    def __init__(self, settings: SandboxSettings, owner: Owner) -> None:
        """Raises IsolationError."""
        super().__init__(settings, owner)
        self._pods = Pods(settings.kubernetes)

    def listed(self) -> list[Listed]:
        return [
            Listed(pod.name, pod.labels.get(WORKER_LABEL, ""), pod.creation_timestamp)
            for pod in self._pods.labelled(INSTALLATION_LABEL, self._installation)
        ]

    def close(self) -> None:
        super().close()
        self._pods.close()

    def _pack(self, bundle: Bundle | None) -> Parcels:
        has_network = not self._settings.kubernetes.trust_network_policy
        return Parcels(bundle, self._settings, own_user=True, has_network=has_network)

    def _resolve(self, image: str) -> str:
        """By having a node pull it, as the worker cannot read the pull secrets."""
        wanted = Image.parse(image)
        if wanted.digest:
            self._identify(image, "IfNotPresent")
            return f"{wanted.repository}@{wanted.digest}"
        try:
            found = self._identify(image, "Always")
        except _PullError as error:
            try:
                found = self._identify(image, "Never")
            except _PullError:
                raise error from None
            log.warning("using a node's copy of an image", cause=str(error))
        return found.rpartition("://")[2]

    def _identify(self, image: str, policy: _PullPolicy) -> str:
        with self._named() as name:
            pod = self._describe(name, image, self._pack(None), policy)
            return self._start(pod, image, lambda container: bool(container.image_id)).image_id

    @contextmanager
    def _attached(self, name: str, image: str, parcels: Parcels) -> Iterator[AttachedSandbox]:
        # An id names what was loaded onto the nodes. No registry has it.
        pod = self._describe(name, image, parcels, "Never" if image.startswith("sha256:") else "IfNotPresent")
        self._start(pod, image, lambda container: container.state.running is not None)
        connection, channels = self._pods.attach(name, _CONTAINER)
        sandbox = AttachedSandbox(connection, channels, self._settings, lambda: self._ending(name))
        sandbox.keep_alive(channels.ping)
        yield sandbox

    def _start(self, pod: dict[str, Any], image: str, ready: Callable[[Container], bool]) -> Container:
        """A full quota or a full cluster is waited for: other trials end, and nodes are added."""
        name, seconds = pod["metadata"]["name"], self._settings.start_seconds
        created, obstacle = False, ""
        for _ in self._polling(seconds):
            try:
                if not created:
                    self._pods.create(pod)
                    created = True
                status = self._pods.status(name)
            except ClusterError as error:
                if not (error.status in (409, 429) or "exceeded quota" in str(error)):
                    raise
                obstacle = str(error)
                continue
            if ready(status.container):
                return status.container
            obstacle = _obstacle(status, image)
        if self._leaving.is_set():
            raise SandboxError("the worker stopped before the pod started")
        if not obstacle:
            with suppress(ClusterError):
                obstacle = "; ".join(map(str, self._pods.warnings(name)[-2:]))
        raise not_started(image, f"after {seconds:g} s, {obstacle or 'its pod is still pending'}")

    def _ending(self, name: str) -> int | str:
        try:
            for _ in self._polling(_EXIT_SECONDS):
                status = self._pods.status(name)
                if status.reason:
                    return f"was ended by the cluster ({status})"
                if ended := status.container.state.terminated:
                    short_of_memory = ended.reason == "OOMKilled" and ended.exit_code == 137
                    return "was killed for lack of memory" if short_of_memory else ended.exit_code
        except ClusterError as error:
            return "was deleted from the cluster" if error.status == 404 else f"was lost ({error})"
        return "lost its connection to the worker"

    def _polling(self, seconds: float) -> Iterator[None]:
        started = time.monotonic()
        while (waited := time.monotonic() - started) < seconds:
            yield
            if self._leaving.wait(min(0.1 + waited / 20, 2)):
                return

    def _remove(self, name: str) -> None:
        self._pods.delete(name)

    def _describe(self, name: str, image: str, parcels: Parcels, policy: _PullPolicy) -> dict[str, Any]:
        settings, cluster = self._settings, self._settings.kubernetes
        # A pod has no process limit of its own. A user has, so each pod gets a user.
        user = _FIRST_USER + secrets.randbelow(_USERS)
        sizes = {path.strip("/"): size for path, size in parcels.folders.items()}
        mounts = {f"/{volume}": volume for volume in sizes} | dict.fromkeys(SCRATCH, "scratch")
        sizes["scratch"] = settings.disk_mb * MB
        container = {
            "name": _CONTAINER,
            "image": image,
            "imagePullPolicy": policy,
            "command": COMMAND,
            "workingDir": "/tmp",
            "env": [{"name": key, "value": value} for key, value in runtime.VARIABLES.items()],
            "stdin": True,
            "stdinOnce": True,
            "volumeMounts": [{"name": volume, "mountPath": path} for path, volume in mounts.items()],
            "resources": {
                "requests": _amounts(
                    min(cluster.cpu_request, settings.cpus), min(cluster.memory_request_mb, parcels.memory_mb)
                ),
                "limits": _amounts(settings.cpus, parcels.memory_mb),
            },
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        spec = {
            "containers": [container],
            "volumes": [
                {"name": volume, "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}
                for volume, size in sizes.items()
            ],
            "hostname": "sandbox",
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": user,
                "runAsGroup": user,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "runtimeClassName": settings.runtime_class,
            "imagePullSecrets": [{"name": secret} for secret in cluster.pull_secrets],
            "nodeSelector": cluster.node_selector,
            "tolerations": [each.model_dump(exclude_none=True) for each in cluster.tolerations],
        }
        labels = cluster.labels | {"app.kubernetes.io/name": "trialyard-sandbox"} | self._labels
        metadata = {"name": name, "labels": labels, "annotations": cluster.annotations}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _amounts(cpus: float, memory_mb: int) -> dict[str, str]:
    return {"cpu": f"{round(cpus * 1000)}m", "memory": f"{memory_mb}Mi"}


def _obstacle(status: Status, image: str) -> str:
    """What the pod is waiting for, if it says. Raises SandboxError if waiting will not help."""
    waiting, ended = status.container.state.waiting, status.container.state.terminated
    # A node limits how many pulls it starts in a second, and tries again by itself.
    if waiting and waiting.reason in _NOT_PULLED and "pull QPS exceeded" not in waiting.message:
        raise _PullError(not_pulled(image, str(waiting)))
    if waiting and waiting.reason in _NOT_CREATED:
        raise not_started(image, str(waiting))
    if ended:
        raise not_started(image, ended.message or f"its Python exited with status {ended.exit_code}")
    if status.phase == "Failed":
        raise not_started(image, str(status))
    for condition in status.conditions:
        if (condition.type, condition.status) == ("PodScheduled", "False"):
            return f"its pod cannot be scheduled: {condition}"
    return ""
