"""Names of container images, read as Docker and Kubernetes read them."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator

_IMPLICIT_REGISTRY, _ITS_OLD_NAME = "docker.io", "index.docker.io"
_LONGEST = 512

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_REGISTRY = re.compile(rf"{_LABEL}(?:\.{_LABEL})*(?::[0-9]+)?")
_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REST = re.compile(
    rf"({_WORD}(?:/{_WORD})*)(?::([A-Za-z0-9_][A-Za-z0-9_.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?"
)
# An engine takes these for the id of whatever image it holds, or for the start of one.
_ID = re.compile(r"(?:sha256:[0-9a-f]+|[0-9a-f]{64})")


@dataclass(frozen=True)
class Image:
    repository: str
    """With its registry spelled out."""
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        registry, rest = _split(text)
        found = _REST.fullmatch(rest) if len(text) <= _LONGEST and _REGISTRY.fullmatch(registry) else None
        if not found or _ID.fullmatch(text):
            raise ValueError("must name an image, such as python:3.12-slim or registry.example/team/tools:7")
        path, tag, digest = found.groups()
        if registry == _IMPLICIT_REGISTRY and "/" not in path:
            path = f"library/{path}"
        return cls(f"{registry}/{path}", tag, digest)

    def is_same(self, other: "Image") -> bool:
        """Beside a digest, a tag is ignored by whoever pulls the image."""
        mine, theirs = (image.digest or image.tag or "latest" for image in (self, other))
        return (self.repository, mine) == (other.repository, theirs)


def is_within(image: Image, prefix: str) -> bool:
    """A prefix ends where a part of the name does: `python` covers `python:3.12`, but not `python-evil`."""
    if folder := _folder(prefix):
        return image.repository.startswith(folder)
    allowed = Image.parse(prefix)
    if allowed.tag or allowed.digest:
        return image.is_same(allowed)
    return f"{image.repository}/".startswith(f"{allowed.repository}/")


def _split(text: str) -> tuple[str, str]:
    first, slash, rest = text.partition("/")
    if not slash or not (first == "localhost" or first != first.lower() or "." in first or ":" in first):
        return _IMPLICIT_REGISTRY, text
    return _IMPLICIT_REGISTRY if first == _ITS_OLD_NAME else first, rest


def _folder(prefix: str) -> str | None:
    """What a repository must start with, if the prefix is a registry or ends in a slash."""
    host = prefix.partition(":")[0]
    if _REGISTRY.fullmatch(prefix) and ("." in host or host == "localhost"):
        prefix += "/"
    if not prefix.endswith("/"):
        return None
    # Two more parts, or `library` would be put in.
    return Image.parse(f"{prefix}a/a").repository.removesuffix("a/a")


def _checked_name(text: str) -> str:
    Image.parse(text)
    return text


def _checked_prefix(text: str) -> str:
    try:
        return text if _folder(text) else _checked_name(text)
    except ValueError:
        raise ValueError("must start an image's name, such as python or registry.example/team/") from None


ImageName = Annotated[str, AfterValidator(_checked_name)]
ImagePrefix = Annotated[str, AfterValidator(_checked_prefix)]
