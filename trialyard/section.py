"""The base of the parts of the client that each cover one subject, such as `client.schedules`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from orchestrator.shapes import Page
from orchestrator.text import mend

if TYPE_CHECKING:
    from trialyard.client import Client

M = TypeVar("M", bound=BaseModel)


class Section:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def _fetch(self, shape: type[M], method: str, path: str, **options: Any) -> M:
        return self._client._fetch(shape, method, path, **options)

    def _items(self, shape: type[Page[M]], path: str, **filters: str | None) -> Iterator[M]:
        return self._client._items(shape, path, **filters)

    def _bytes(self, method: str, path: str, **options: Any) -> bytes:
        return self._client._request(method, path, **options).content


def path_of(*parts: str | int) -> str:
    # A part made of dots would otherwise be resolved as a step up the path.
    escaped = (quote(mend(str(part)), safe="") for part in parts)
    return "/v1/" + "/".join(part if part.strip(".") else part.replace(".", "%2E") for part in escaped)


def query_of(**values: str | int | None) -> dict[str, str]:
    return {name: mend(str(value)) for name, value in values.items() if value is not None}


def body_of(spec: BaseModel) -> dict[str, Any]:
    return spec.model_dump(mode="json", exclude_unset=True)
