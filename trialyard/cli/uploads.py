"""From a path on the user's disk to the files of a test set, pipeline or recording."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from orchestrator.documents import MAX_YAML_SIZE, load_yaml
from orchestrator.errors import BadInputError, Problem, TooLargeError
from orchestrator.importing.options import SUFFIXES, TABLES, ImportOptions, suffix_of
from orchestrator.shapes import NAME_PATTERN
from orchestrator.text import load_json
from orchestrator.versions.uploads import MAX_FILES, MAX_UPLOAD_BYTES
from orchestrator.versions.views import Kind, Version
from trialyard.cli.case_files import holds_cases, named_files
from trialyard.client import Client, ServiceError

_MANIFEST = "test-set.yaml"
_CASES = tuple(f"cases{suffix}" for suffix in SUFFIXES)
_PIPELINE = "pipeline.yaml"
_YAML = (".yaml", ".yml")
_NOT_SOURCE = ("__pycache__", "node_modules", "trialyard.toml")


@dataclass(frozen=True)
class Upload:
    kind: Kind
    name: str
    path: Path
    sources: dict[str, Path]
    """The user's own path for each file, by the name it is sent under."""
    options: ImportOptions | None = None

    def push(self, client: Client) -> Version:
        files = {name: source.read_bytes() for name, source in self.sources.items()}
        try:
            return client.push(self.kind, self.name, files, self.options)
        except ServiceError as error:
            if error.status >= 500 or not error.problems:
                raise
            raise BadInputError(*map(self._on_disk, error.problems)) from None

    def on_disk(self, name: str | None) -> str:
        """The user's own path for a file of the upload."""
        folder = self.path if self.path.is_dir() else self.path.parent
        return str(self.sources.get(name, folder / name) if name else self.path)

    def without(self, other: "Upload") -> "Upload":
        theirs = {source.resolve() for source in other.sources.values()}
        kept = {name: one for name, one in self.sources.items() if one.resolve() not in theirs}
        return replace(self, sources=kept)

    def _on_disk(self, problem: Problem) -> Problem:
        return problem.model_copy(update={"file": self.on_disk(problem.file)})


def prepare(
    path: Path, kind: Kind | None = None, name: str | None = None, options: ImportOptions | None = None
) -> Upload:
    """List what is to be sent, and check its size, without reading it all."""
    if not (path.is_file() or path.is_dir()):
        raise BadInputError.at("no such file or folder", file=str(path))
    if (kind := kind or kind_of(path) or _likely_kind(path, options)) is None:
        message = "cannot tell whether this is a test set, a pipeline or a recording; say which with --kind"
        raise BadInputError.at(message, file=str(path))
    if name is not None and not re.fullmatch(NAME_PATTERN, name):
        message = "a name has up to 100 letters, digits, dots, dashes and underscores"
        raise BadInputError.at(f"{message}, and starts with a letter or digit", field="--name")
    if options and kind != "test_set":
        raise BadInputError.at("the options for reading cases are only for a test set", file=str(path))
    if kind == "test_set" and path.name == _MANIFEST:
        path = path.parent
    sources = _within_limits(path, _sources(path, kind))
    if kind == "test_set" and path.is_file() and (named := named_files(path, options or ImportOptions())):
        sources = _within_limits(path, iter((sources | named).items()))
        options = (options or ImportOptions()).model_copy(update={"file": path.name})
    declaring = sources.get(_PIPELINE if kind == "pipeline" else _MANIFEST)
    return Upload(kind, name or _declared_name(declaring) or _name_from(path), path, sources, options)


def kind_of(path: Path) -> Kind | None:
    if path.is_dir():
        if any((path / name).exists() for name in (_MANIFEST, *_CASES)):
            return "test_set"
        return "pipeline" if (path / _PIPELINE).exists() else None
    if path.name in (_MANIFEST, *_CASES):
        return "test_set"
    if _is_short_yaml(path) and "steps" in _mapping(path):
        return "pipeline"
    first = _first_line_keys(path)
    if "recording" in first or "calls" in first:
        return "recording"
    return "test_set" if "expected" in first or holds_cases(path) else None


def _likely_kind(path: Path, options: ImportOptions | None) -> Kind | None:
    """What else could it be? As a test set, it at least gets a message that says what it lacks."""
    if path.is_dir():
        is_data = any(suffix_of(entry.name) in TABLES or holds_cases(entry) for entry in path.iterdir())
    else:
        is_data = suffix_of(path.name) in (*TABLES, ".xls", ".json") or bool(_first_line_keys(path))
    return "test_set" if is_data or options else None


def _sources(path: Path, kind: Kind) -> Iterator[tuple[str, Path]]:
    if kind == "pipeline":
        yield from _pipeline_sources(path / _PIPELINE if path.is_dir() else path)
    elif not path.is_dir():
        yield path.name, path
    elif kind == "recording":
        raise BadInputError.at("a recording is one JSON Lines file, not a folder", file=str(path))
    else:
        # What is only kept in the same folder must not make a new version of the test set when it changes.
        for file in _walk(path, lambda entry: entry.parent == path and _role(entry) not in (None, kind)):
            yield file.relative_to(path).as_posix(), file


def _pipeline_sources(definition: Path) -> Iterator[tuple[str, Path]]:
    if not definition.is_file():
        raise BadInputError.at("no such file", file=str(definition))
    yield _PIPELINE, definition
    # These files go into each trial's sandbox, where the expected answers must never be.
    for file in _walk(definition.parent, lambda entry: _role(entry) is not None):
        if (name := file.relative_to(definition.parent).as_posix()) not in (_PIPELINE, definition.name):
            yield name, file


def _walk(folder: Path, unwanted: Callable[[Path], bool], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files under a folder, but for hidden ones, caches and installed packages."""
    trail = (*above, folder.resolve())
    for entry in sorted(folder.iterdir()):
        if (
            entry.name.startswith((".", "~$"))
            or entry.name in _NOT_SOURCE
            or os.path.lexists(entry / "pyvenv.cfg")
        ):
            continue
        if entry.is_symlink():
            _check_link(entry, trail)
        if not (entry.is_dir() or entry.is_file()) or unwanted(entry):
            continue
        if not entry.name.isprintable() or not set(entry.name).isdisjoint('"\\'):
            message = "rename it: a file name cannot hold a quote, a backslash or a control character"
            raise BadInputError.at(message, file=str(entry))
        yield from _walk(entry, unwanted, trail) if entry.is_dir() else [entry]


def _check_link(link: Path, trail: tuple[Path, ...]) -> None:
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(trail[0]):
        raise BadInputError.at("is a link that leaves the folder; copy the file in instead", file=str(link))
    if not target.exists() or target in trail:
        raise BadInputError.at("is a link that leads nowhere, or in a circle", file=str(link))


def _within_limits(path: Path, found: Iterator[tuple[str, Path]]) -> dict[str, Path]:
    sources: dict[str, Path] = {}
    size = 0
    for name, file in found:
        sources[name] = file
        size += file.stat().st_size
        if len(sources) > MAX_FILES or size > MAX_UPLOAD_BYTES:
            limits = f"{MAX_FILES:,} files and {MAX_UPLOAD_BYTES >> 20} MB"
            raise TooLargeError.at(f"an upload holds at most {limits}; {file} passes that", file=str(path))
    if not sources:
        raise BadInputError.at("the folder holds no files to push", file=str(path))
    return sources


def _role(path: Path) -> Kind | Literal["job"] | None:
    """What a neighbour of the files to push is, if it is anything of ours. It need not be well formed."""
    try:
        keys = set(_mapping(path)) if _is_short_yaml(path) else set()
        if {"test_set", "models"} <= keys or {"candidates", "requirements"} <= keys:
            return "job"
        # A shell makes the file empty before the command whose report goes there starts.
        if path.suffix == ".json" and path.is_file() and _is_report(_head(path)):
            return "job"
        return kind_of(path)
    except BadInputError:
        return None


def _is_short_yaml(path: Path) -> bool:
    """Only a file of cases may be longer."""
    return path.suffix in _YAML and path.is_file() and path.stat().st_size <= MAX_YAML_SIZE


def _is_report(start: bytes) -> bool:
    return not start or b'\n  "pass_hat_k": {' in start


def _mapping(path: Path) -> dict[str, object]:
    value = load_yaml(str(path), _head(path))
    return dict(value) if isinstance(value, dict) else {}


def _first_line_keys(path: Path) -> Collection[str]:
    if path.suffix != ".jsonl":
        return ()
    try:
        value = load_json(_head(path).decode("utf-8-sig", errors="replace").lstrip().partition("\n")[0])
    except ValueError:
        return ()
    return value.keys() if isinstance(value, dict) else ()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16 << 20)


def _declared_name(path: Path | None) -> str | None:
    """A name that is not valid is left for the service to refuse, with its line."""
    name = _mapping(path).get("name") if path else None
    return name if isinstance(name, str) and re.fullmatch(NAME_PATTERN, name) else None


def _name_from(path: Path) -> str:
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if path.name in (*_CASES, _PIPELINE):
        path = path.parent
    words = path.name if path.is_dir() else path.stem
    return re.sub(r"[^A-Za-z0-9._-]+", "-", words).strip("._-")[:100] or "unnamed"
