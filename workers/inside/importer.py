"""The process that imports one program at a push. It reports only what would go wrong in every trial."""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from .entrypoint import MISSING_MODULE, MisfitError, find, look_in_folder

_SET_BY_SOME_TRIALS = re.compile(r"TRIALYARD_\w+|(?i:(HTTPS?|NO)_PROXY)|SSL_CERT_FILE|\w+_CA_(BUNDLE|CERTS)")
_FILES_OF_A_TRIAL = ("TRIALYARD_INPUT", "TRIALYARD_CONTEXT", "TRIALYARD_ATTACHMENTS")
_NETWORK = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname")


class _Watcher:
    """Notes whether the program reaches for what only a trial has: its case, its models or its hosts."""

    def __init__(self, needs_trial: bool) -> None:
        self.needs_trial = needs_trial
        self._paths = tuple(os.environ[name] for name in _FILES_OF_A_TRIAL)

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir"):
            self.needs_trial |= str(arguments[0]).startswith(self._paths)
        elif event in _NETWORK or event == "subprocess.Popen":
            self.needs_trial = True
            if event in _NETWORK:
                raise ConnectionRefusedError("there is no network at a push")


def main() -> None:
    program, report, folder = json.loads(sys.argv[1]), Path(sys.argv[2]), Path.cwd()
    kind, target = program["kind"], program["target"]
    del sys.argv[1:]
    watcher = _Watcher(program["needs_trial"] or kind != "entrypoint")
    sys.addaudithook(watcher)
    try:
        if kind == "entrypoint":
            look_in_folder()
            find(target)
        else:
            _run_imports(*_script_of(kind, target))
    except BaseException as error:
        own = [
            frame for frame in traceback.extract_tb(error.__traceback__) if _within(frame.filename, folder)
        ]
        if _is_certain(error, own, needs_trial=watcher.needs_trial):
            report.write_text(json.dumps(_problem(error, own, target, folder)), encoding="utf-8")
    # A thread that the program started must not keep the push waiting.
    os._exit(0)


def _script_of(kind: str, target: str) -> tuple[Path, str | None]:
    """The file that a command starts, and its package."""
    if kind == "script":
        script = Path(target).resolve()
        sys.path[0] = str(script.parent)
        # A trial would not have loaded the modules that this check uses, so the script's own would win.
        for neighbour in script.parent.glob("*.py"):
            sys.modules.pop(neighbour.stem, None)
        return script, None
    sys.path[0] = str(Path.cwd())
    spec = importlib.util.find_spec(target)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(target := f"{target}.__main__")
    if spec is None:
        raise ModuleNotFoundError(f"No module named {target!r}")
    return Path(str(spec.origin)), spec.parent


def _run_imports(path: Path, package: str | None) -> None:
    """A script does its work as it is loaded, so it is run only as far as its last import."""
    tree = ast.parse(path.read_bytes(), str(path))
    imports = [at for at, node in enumerate(tree.body) if isinstance(node, (ast.Import, ast.ImportFrom))]
    del tree.body[max(imports, default=-1) + 1 :]
    names = {"__name__": "__main__", "__file__": str(path), "__package__": package}
    exec(compile(tree, str(path), "exec", dont_inherit=True), names)


def _is_certain(error: BaseException, own: list[traceback.FrameSummary], *, needs_trial: bool) -> bool:
    if isinstance(error, (ImportError, SyntaxError)) and all(frame.name == "<module>" for frame in own):
        return True
    lacks_variable = isinstance(error, KeyError) and _SET_BY_SOME_TRIALS.fullmatch(str(error).strip("'"))
    return not (needs_trial or lacks_variable or isinstance(error, MemoryError))


def _problem(
    error: BaseException, own: list[traceback.FrameSummary], target: str, folder: Path
) -> dict[str, Any]:
    file, line = (own[-1].filename, own[-1].lineno) if own else (None, None)
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and _within(error.filename, folder):
        file, line, cause = error.filename, error.lineno, f"{type(error).__name__}: {error.msg}"
    message = str(error) if isinstance(error, MisfitError) else f"{target} cannot be imported: {cause}"
    if isinstance(error, ModuleNotFoundError):
        message += f". {MISSING_MODULE}"
    return {
        "message": message[:1000].encode(errors="replace").decode().replace("\0", ""),
        "file": file and str(Path(file).relative_to(folder)),
        "line": line,
    }


def _within(file: str, folder: Path) -> bool:
    return Path(file).is_relative_to(folder)
