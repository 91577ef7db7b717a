"""Choosing the back end. A library is imported only if its back end is chosen."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from orchestrator.sandboxes.offer import BackendKind
from workers.sandbox.backend import Backend, IsolationError
from workers.sandbox.bubblewrap import Bubblewrap
from workers.sandbox.containers import Owner
from workers.sandbox.settings import SandboxSettings


def open_backend(settings: SandboxSettings, owner: Owner, bwrap: Callable[[], Path]) -> Backend:
    """One that has run a sandbox, or IsolationError. `bwrap` finds that program, if it is needed."""
    if settings.backend != "auto":
        return _probed(settings.backend, settings, owner, bwrap)
    if os.environ.get("TRIALYARD_BWRAP"):
        return _probed("bubblewrap", settings, owner, bwrap)
    if sys.platform != "linux":
        return _probed("docker", settings, owner, bwrap)
    try:
        return _probed("bubblewrap", settings, owner, bwrap)
    except IsolationError as first:
        try:
            return _probed("docker", settings, owner, bwrap)
        except IsolationError as second:
            raise IsolationError(
                f"{first}\nDocker would do instead, but {second.__cause__ or second}"
            ) from None


def make_backend(
    kind: BackendKind, settings: SandboxSettings, owner: Owner, bwrap: Callable[[], Path]
) -> Backend:
    if kind == "docker":
        from workers.sandbox.docker import Docker

        return Docker(settings, owner)
    if kind == "kubernetes":
        from workers.sandbox.kubernetes import Kubernetes

        return Kubernetes(settings, owner)
    return Bubblewrap(bwrap(), settings, settings.packages, forks=settings.fork)


def _probed(kind: BackendKind, settings: SandboxSettings, owner: Owner, bwrap: Callable[[], Path]) -> Backend:
    backend = make_backend(kind, settings, owner, bwrap)
    try:
        backend.probe()
    except BaseException:
        backend.close()
        raise
    return backend
