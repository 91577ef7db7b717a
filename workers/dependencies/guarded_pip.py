"""A program: pip, unable to run anything of a package's. Its arguments: a file for notes, markers, pip's.

`--only-binary` is not enough, as pip still fetches and builds what a wheel requires by URL. Nor does pip
tell an index that is down from one that lacks a package, except in its debugging log.
"""

import json
import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_STARTS_A_PROGRAM = {"subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.system"}


class _Faults(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message.startswith(("Could not fetch URL", "Skipping page")) and ": 404 " not in message:
            self.seen.append(message)


def _start_nothing(event: str, _: object) -> None:
    if event in _STARTS_A_PROGRAM:
        raise PermissionError("the installer may start no program")


def _take_only_wheels_by_name() -> None:
    preparer = import_module("pip._internal.operations.prepare").RequirementPreparer
    prepare = preparer.prepare_linked_requirement

    def guarded(self: object, wanted: Any, *arguments: object, **options: object) -> object:
        if wanted.req is None or wanted.req.url or not wanted.link.is_wheel:
            sys.exit(f"ERROR: {wanted.name} is required by URL, and only the index's wheels are installed")
        return prepare(self, wanted, *arguments, **options)

    preparer.prepare_linked_requirement = guarded


def _note_wheels(hashes: dict[str, str]) -> None:
    """Also those for other Pythons and machines, so that one lock serves them all."""
    evaluator = import_module("pip._internal.index.package_finder").LinkEvaluator
    evaluate = evaluator.evaluate_link

    def noting(self: object, link: Any) -> object:
        if link.is_wheel and link.hash_name == "sha256":
            hashes[link.filename] = link.hash
        return evaluate(self, link)

    evaluator.evaluate_link = noting


def _pose_as(markers: dict[str, str]) -> None:
    module = import_module("pip._vendor.packaging.markers")
    own = module.default_environment()
    vars(module)["default_environment"] = lambda: own | markers


def main() -> None:
    notes, markers, *arguments = sys.argv[1:]
    faults = _Faults()
    wheels: dict[str, str] = {}
    sys.addaudithook(_start_nothing)
    pip = import_module("pip._internal.cli.main")
    _take_only_wheels_by_name()
    _note_wheels(wheels)
    _pose_as(json.loads(markers))
    collector = logging.getLogger("pip._internal.index.collector")
    collector.setLevel(logging.DEBUG)
    collector.addHandler(faults)
    try:
        sys.exit(pip.main(arguments))
    finally:
        Path(notes).write_text(json.dumps({"faults": faults.seen, "wheels": wheels}), encoding="utf-8")


if __name__ == "__main__":
    main()
