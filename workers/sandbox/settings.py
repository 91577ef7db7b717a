"""The `[sandbox]` table of the operator's settings."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictInt, StringConstraints, field_validator, model_validator

from orchestrator.sandboxes.images import ImageName, ImagePrefix
from orchestrator.sandboxes.offer import BackendKind
from orchestrator.shapes import Input
from workers.sandbox.backend import Limits, PackageSettings

_Label = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
_ObjectName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$")]
_Cpus = Annotated[float, Field(ge=0.01, le=1024)]


class Toleration(Input):
    key: str | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    seconds: StrictInt | None = Field(default=None, alias="tolerationSeconds")


class KubernetesSettings(Input):
    namespace: _Label = "trialyard-sandboxes"
    kubeconfig: Path | None = None
    pull_secrets: tuple[_ObjectName, ...] = ()
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    cpu_request: _Cpus = 0.1
    memory_request_mb: StrictInt = Field(default=128, ge=1, le=1_000_000)
    trust_network_policy: StrictBool = False
    """Leave a pod's network to the cluster, where a sandbox cannot shut itself off."""

    @field_validator("kubeconfig")
    @classmethod
    def _check_path(cls, path: Path) -> Path:
        # The embedded stack's workers start in another folder.
        if not path.is_absolute():
            raise ValueError("must be an absolute path")
        return path


class SandboxSettings(Limits):
    backend: Literal["auto", BackendKind] = "auto"
    fork: StrictBool = True
    image: ImageName = "python:3.12-slim"
    allowed_images: tuple[ImagePrefix, ...] = ()
    cpus: _Cpus = 1
    runtime_class: _ObjectName | None = None
    start_seconds: float = Field(default=300, gt=0, le=3600)
    """For finding a node, pulling the image and starting."""
    installation: _Label | None = None
    kubernetes: KubernetesSettings = KubernetesSettings()
    packages: PackageSettings = PackageSettings()

    @model_validator(mode="after")
    def _check_backend(self) -> Self:
        # An operator who asks for gVisor, say, must not get less without hearing of it.
        wanted = sorted(self.model_fields_set & {"allowed_images", "cpus", "runtime_class"})
        if wanted and self.backend in ("auto", "bubblewrap"):
            raise ValueError(f'{wanted[0]} needs backend = "docker" or "kubernetes"')
        if "image" in self.model_fields_set and self.backend == "bubblewrap":
            raise ValueError("bubblewrap runs no image")
        if "fork" in self.model_fields_set and self.backend in ("docker", "kubernetes"):
            raise ValueError("fork is a setting of bubblewrap's")
        if "kubernetes" in self.model_fields_set and self.backend != "kubernetes":
            raise ValueError('the table kubernetes needs backend = "kubernetes"')
        return self
