"""What kind of sandbox a worker makes, and from which images."""

from typing import Literal

from orchestrator.sandboxes.images import Image, is_within
from orchestrator.shapes import Value

BackendKind = Literal["bubblewrap", "docker", "kubernetes"]


class SandboxOffer(Value):
    backend: BackendKind
    default_image: str | None = None
    """None when the back end runs no images."""
    allowed_images: tuple[str, ...] = ()
    """Prefixes. The default image needs none."""

    def refusal(self, image: str) -> str | None:
        """Why a job may not name this image, or None if it may."""
        if self.default_image is None:
            return (
                f"sandboxes here are made by {self.backend}, which runs no images; "
                'an operator can set backend = "docker" under [sandbox] in trialyard.toml'
            )
        try:
            wanted = Image.parse(image)
        except ValueError as error:
            return f"{image[:200]!r} {error}"
        if wanted.is_same(Image.parse(self.default_image)):
            return None
        if any(is_within(wanted, prefix) for prefix in self.allowed_images):
            return None
        allowed = ", ".join([self.default_image, *self.allowed_images])
        return (
            f"the image {image} is not allowed, only {allowed}; "
            "an operator can add to allowed_images under [sandbox] in trialyard.toml"
        )
