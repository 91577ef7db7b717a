"""The files of a pipeline's own sandbox: its code, and Jinja if a template needs it."""

import hashlib
import importlib.util
import io
import marshal
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib.resources import files as installed

from orchestrator.pipelines.steps import Pipeline
from orchestrator.text import digest
from workers.inside.code_step import FOLDER
from workers.inside.templates import LIBRARIES, plain_parts, plain_path
from workers.sandbox.backend import Bundle

_UNCHECKED_HASH = (0b01).to_bytes(4, "little")


def needs_jinja(pipeline: Pipeline) -> bool:
    return any(
        (step.when is not None and plain_path(step.when) is None)
        or any(plain_parts(text or "") is None for text in (step.system, step.prompt))
        for step in pipeline.steps
    )


def pipeline_bundle(pipeline: Pipeline, files: Mapping[str, bytes]) -> Bundle | None:
    content = {f"{FOLDER}/{path}": raw for path, raw in files.items()}
    if needs_jinja(pipeline):
        content[LIBRARIES] = _libraries()
    key = digest({path: hashlib.sha256(raw).hexdigest() for path, raw in content.items()})
    return Bundle(f"{key}/pipeline", content, has_our_jinja=LIBRARIES in content) if content else None


@cache
def _libraries() -> bytes:
    """From an archive, Python takes the bytecode if it is of its own version, and otherwise the source."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for package in ("jinja2", "markupsafe"):
            for file in sorted(installed(package).iterdir(), key=lambda file: file.name):
                if file.name.endswith(".py"):
                    path, source = f"{package}/{file.name}", file.read_bytes()
                    code = compile(source, path, "exec", dont_inherit=True, optimize=0)
                    header = (
                        importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + importlib.util.source_hash(source)
                    )
                    archive.writestr(zipfile.ZipInfo(path), source)
                    archive.writestr(zipfile.ZipInfo(f"{path}c"), header + marshal.dumps(code))
    return packed.getvalue()
