"""An environment's health checks. They are answers, so no trial's sandbox has their file."""

from __future__ import annotations

import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from .catalogue import public_functions, signature_problems
from .endings import BrokenError, exit_if_exhausted
from .environment import FOLDER, HEALTH, Environment, blame, guarded_import, read_text


class Health:
    def __init__(self) -> None:
        """Raises LoadError."""
        self._functions: dict[str, Any] = {}
        self.checks: list[dict[str, str]] = []
        if read_text(f"{HEALTH}.py") is None:
            return
        module = guarded_import(HEALTH, _load)
        for name, function in public_functions(module, HEALTH).items():
            for problem in signature_problems(function):
                raise problem
            if function.required:
                raise function.problem("a health check takes `state`, and nothing else")
            self._functions[name] = getattr(module, name)
            self.checks.append({"name": name, "description": " ".join(function.docstring.split())[:500]})

    def failing(self, environment: Environment) -> list[str]:
        """Raises BrokenError for a check that cannot decide."""
        return [name for name in self._functions if not self._holds(name, environment)]

    def _holds(self, name: str, environment: Environment) -> bool:
        try:
            answer = environment.look(self._functions[name])
        except BaseException as error:
            exit_if_exhausted(error)
            raise BrokenError(f"{name} raised at {blame(error, HEALTH)}") from None
        if not isinstance(answer, bool):
            raise BrokenError(f"{name} must return True or False, and returned {answer!r}"[:500])
        return answer


def _load() -> ModuleType:
    """Under another name, since a tool that imported it would not find it in a trial."""
    module = ModuleType(f"_{HEALTH}")
    module.__file__ = f"{FOLDER}/{HEALTH}.py"
    sys.modules[module.__name__] = module
    SourceFileLoader(module.__name__, module.__file__).exec_module(module)
    return module
