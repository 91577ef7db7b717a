"""What the Docker and Kubernetes back ends share: a named, labelled container for each sandbox."""

import re
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime

import structlog

from orchestrator.sandboxes.offer import BackendKind, SandboxOffer
from orchestrator.text import storable
from workers.inside.boot import READY
from workers.sandbox.attached import AttachedSandbox
from workers.sandbox.backend import Bundle, IsolationError, Sandbox, SandboxError
from workers.sandbox.parcels import Parcels
from workers.sandbox.probing import echo
from workers.sandbox.settings import SandboxSettings

log = structlog.get_logger()

INSTALLATION_LABEL, WORKER_LABEL = "trialyard/installation", "trialyard/worker"


@dataclass(frozen=True)
class Owner:
    installation: str
    worker: str


@dataclass(frozen=True)
class Listed:
    name: str
    worker: str
    """As `label_value` writes it."""
    created: datetime


def label_value(worker: str) -> str:
    """Within Kubernetes' rules. It keeps the end of a worker's id, which is the random part."""
    return re.sub(r"[^A-Za-z0-9._-]", "-", worker)[-63:].strip("._-")


class Containers(ABC):
    kind: BackendKind
    advice: str
    """What to check when no sandbox can be had."""

    def __init__(self, settings: SandboxSettings, owner: Owner) -> None:
        self.offer = SandboxOffer(
            backend=self.kind, default_image=settings.image, allowed_images=settings.allowed_images
        )
        self.packages = settings.packages
        self._settings = settings
        self._installation = settings.installation or owner.installation
        self._labels = {INSTALLATION_LABEL: self._installation, WORKER_LABEL: label_value(owner.worker)}
        self._leaving = threading.Event()
        self.left_behind: set[str] = set()
        """Containers of ours whose removal failed."""

    def probe(self) -> None:
        try:
            self.listed()
            echo(self)
        except SandboxError as error:
            raise IsolationError(f"trials cannot be isolated here: {error}\n{self.advice}") from error

    def pin(self, image: str | None) -> str:
        if image is not None and (refusal := self.offer.refusal(image)):
            raise SandboxError(refusal)
        return self._resolve(image or self._settings.image)

    @contextmanager
    def open(self, bundle: Bundle | None, image: str | None = None) -> Iterator[Sandbox]:
        parcels = self._pack(bundle)
        with self._named() as name, ExitStack() as stack:
            sandbox = stack.enter_context(self._attached(name, image or self._settings.image, parcels))
            stack.callback(sandbox.close)
            self._boot(sandbox, parcels)
            del parcels
            yield sandbox

    def leave(self) -> None:
        """Give up on the sandboxes that are still waiting to start."""
        self._leaving.set()

    def close(self) -> None:
        for name in list(self.left_behind):
            self.discard(name)

    def discard(self, name: str) -> None:
        """A trial that has its result does not lose it to a failure here. The reaper tries again."""
        try:
            self._remove(name)
        except SandboxError as error:
            self.left_behind.add(name)
            log.warning("a sandbox could not be removed", name=name, cause=str(error))
        else:
            self.left_behind.discard(name)

    @contextmanager
    def _named(self) -> Iterator[str]:
        # Named by us, so that it can be removed even if the answer to its creation is lost.
        name = f"trialyard-{secrets.token_hex(8)}"
        try:
            yield name
        finally:
            self.discard(name)

    def _boot(self, sandbox: Sandbox, parcels: Parcels) -> None:
        seconds = self._settings.start_seconds
        try:
            sandbox.write(parcels.stream, seconds)
            said = sandbox.read(seconds)
        except TimeoutError:
            raise SandboxError(f"the sandbox did not start in {seconds:g} s") from None
        except SandboxError as error:
            # Never a runaway: none of the trial's code has run.
            raise SandboxError(f"while it started, {error}") from None
        if said != READY:
            raise SandboxError(storable(f"the image's Python prints as it starts: {said[:200]!r}"))

    @abstractmethod
    def listed(self) -> list[Listed]:
        """Every container of this installation, in whatever state."""

    @abstractmethod
    def _pack(self, bundle: Bundle | None) -> Parcels: ...

    @abstractmethod
    def _resolve(self, image: str) -> str: ...

    @abstractmethod
    def _attached(self, name: str, image: str, parcels: Parcels) -> AbstractContextManager[AttachedSandbox]:
        """Create the container, start it and attach to it."""

    @abstractmethod
    def _remove(self, name: str) -> None:
        """It may be running, or gone already."""


def not_started(image: str, cause: str) -> SandboxError:
    if "python3" in cause and "not found" in cause:
        return SandboxError(f"the image {image} has no python3 on its PATH")
    return SandboxError(storable(f"the sandbox did not start: {cause}", 1000))


def not_pulled(image: str, cause: str) -> SandboxError:
    return SandboxError(storable(f"the image {image} cannot be pulled: {cause}", 1000))
