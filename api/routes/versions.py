"""Test sets, pipelines and recordings."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import anyio
import sqlalchemy as sa
from fastapi import APIRouter, Path, Request, Response
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from api.parameters import Asker, Database, Paging
from orchestrator.access.caller import Caller
from orchestrator.documents import read_json
from orchestrator.errors import BadInputError, problem_of
from orchestrator.importing.options import ImportOptions
from orchestrator.pipelines import store as pipelines
from orchestrator.recordings import store as recordings
from orchestrator.shapes import Name, Page
from orchestrator.testsets import store as testsets
from orchestrator.testsets.cases import Case
from orchestrator.versions import store, uploads
from orchestrator.versions.store import Pushed
from orchestrator.versions.views import Kind, Version

router = APIRouter()

Number = Annotated[int, Path(ge=1, le=999_999_999)]
Push = Callable[[sa.Engine, Caller, str, Mapping[str, bytes]], Pushed]

_FILES = {
    "description": "Each part's file name is its path within the folder.",
    "type": "array",
    "items": {"type": "string", "format": "binary"},
}
_OPTIONS_PART = "import"
_OPTIONS = {
    "description": "How to read the file of cases: what `import` takes in test-set.yaml, as JSON.",
    "type": "string",
    "contentMediaType": "application/json",
    "contentSchema": ImportOptions.model_json_schema(),
}


def _upload(kind: Kind) -> dict[str, Any]:
    parts = {"files": _FILES} | ({_OPTIONS_PART: _OPTIONS} if kind == "test_set" else {})
    content = {"multipart/form-data": {"schema": {"type": "object", "properties": parts}}}
    return {"requestBody": {"required": True, "content": content}}


def _add_routes(path: str, kind: Kind, push: Push) -> None:
    routes = APIRouter(prefix=path, tags=[kind.replace("_", " ") + "s"])

    @routes.post("/{name}/versions", status_code=201, name=f"push_{kind}", openapi_extra=_upload(kind))
    async def add(
        name: Name, request: Request, response: Response, engine: Database, caller: Asker
    ) -> Version:
        """Store a version. Content that this name has had before gives that version, with status 200."""
        caller.require("runner")
        # Uploads are large and wait on workers, so only a few may hold memory and a thread at once.
        async with request.app.state.upload_turns:
            files, options = await _read_upload(request, takes_options=kind == "test_set")
            store_them = partial(testsets.push, options=options) if options else push
            pushed = await anyio.to_thread.run_sync(store_them, engine, caller, name, files)
        response.status_code = 201 if pushed.created else 200
        if pushed.created:
            return pushed.version
        return await anyio.to_thread.run_sync(store.beside_latest, engine, caller, pushed.version)

    @routes.get("", name=f"list_{kind}s")
    def latest(engine: Database, caller: Asker, window: Paging) -> Page[Version]:
        """The latest version of each."""
        with engine.connect() as db:
            return store.list_latest(db, caller, kind, window)

    @routes.get("/{name}/versions", name=f"list_{kind}_versions")
    def every(name: Name, engine: Database, caller: Asker, window: Paging) -> Page[Version]:
        with engine.connect() as db:
            return store.list_versions(db, caller, kind, name, window)

    @routes.get("/{name}/versions/{version}", name=f"get_{kind}_version")
    def one(name: Name, version: Number, engine: Database, caller: Asker) -> Version:
        with engine.connect() as db:
            return store.find(db, caller, kind, f"{name}@{version}").view

    router.include_router(routes)


async def _read_upload(
    request: Request, *, takes_options: bool
) -> tuple[dict[str, bytes], ImportOptions | None]:
    parts, options = [], None
    async with request.form(max_files=uploads.MAX_FILES + 1) as form:
        for field, part in form.multi_items():
            if field == _OPTIONS_PART and takes_options and options is None:
                options = _options(await part.read() if isinstance(part, UploadFile) else part.encode())
            elif isinstance(part, UploadFile):
                parts.append((part.filename or "", await part.read()))
            else:
                message = "send multipart/form-data, with each file named by its relative path"
                raise BadInputError.at(message, field=field[:50])
    return uploads.gather(parts), options


def _options(raw: bytes) -> ImportOptions:
    try:
        return ImportOptions.model_validate(read_json(_OPTIONS_PART, raw))
    except ValidationError as error:
        raise BadInputError(
            *(problem_of(item, (_OPTIONS_PART, *item["loc"])) for item in error.errors())
        ) from None


_add_routes("/test-sets", "test_set", testsets.push)
_add_routes("/pipelines", "pipeline", pipelines.push)
_add_routes("/recordings", "recording", recordings.push)


@router.get("/test-sets/{name}/versions/{version}/cases", tags=["test sets"])
def list_cases(name: Name, version: Number, engine: Database, caller: Asker, window: Paging) -> Page[Case]:
    """Held-out cases are shown only to an admin."""
    with engine.connect() as db:
        return testsets.list_cases(db, caller, f"{name}@{version}", window)
