"""Calling a team's own function, named as `file.py:name`.

FunctionError    it could not be loaded or called, or it raised; says where
"""

from __future__ import annotations

import builtins
import os
import sys

from .endings import exit_if_exhausted
from .values import NotJsonError, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_TAKES_ANY_KEYWORD = 0x08
_IS_COROUTINE = 0x80


class FunctionError(Exception):
    pass


class Function:
    def __init__(self, folder: str, reference: str) -> None:
        self._folder = folder
        path, _, name = reference.partition(":")
        inner, _, file = path.rpartition("/")
        sys.path[:0] = [f"{folder}/{inner}", folder]
        vars(builtins).update(exit=sys.exit, quit=sys.exit)
        self._function = self._guarded(lambda: getattr(_import(f"{folder}/{path}", file[:-3]), name))

    def call(self, offered: dict[str, Any], arguments: dict[str, Any]) -> Any:
        """It gets a copy of whichever offered values its parameters name, and all the arguments."""
        returned = self._guarded(lambda: self._call(offered, arguments))
        try:
            return plain(returned)
        except NotJsonError as error:
            raise FunctionError(f"it returned what is not JSON: {error}") from None

    def _call(self, offered: dict[str, Any], arguments: dict[str, Any]) -> Any:
        function = self._function
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        takes_all = code.co_flags & _TAKES_ANY_KEYWORD
        given = {name: plain(value) for name, value in offered.items() if takes_all or name in names}
        required = names[: code.co_argcount - len(function.__defaults__ or ())]
        if unknown := [name for name in required if name not in offered and name not in arguments]:
            raise TypeError(
                f"there is no value for the parameter {unknown[0]!r}; known: {', '.join(offered)}"
            )
        returned = self._function(**(given | arguments))
        if code.co_flags & _IS_COROUTINE:
            import asyncio

            return asyncio.run(returned)
        return returned

    def _guarded(self, work: Callable[[], Any]) -> Any:
        process = os.getpid()
        try:
            return work()
        except BaseException as error:
            exit_if_exhausted(error)
            raise FunctionError(f"{self._place(error)}{type(error).__name__}: {error}"[:1000]) from error
        finally:
            if os.getpid() != process:
                os._exit(0)

    def _place(self, error: BaseException) -> str:
        """The innermost line that the function's author wrote."""
        place, trace = "", error.__traceback__
        while trace:
            file = trace.tb_frame.f_code.co_filename
            if file.startswith(self._folder):
                place = f"{file[len(self._folder) :].lstrip('/')}:{trace.tb_lineno}: "
            trace = trace.tb_next
        return place


def _import(path: str, name: str) -> object:
    """By its path, as a file may be named like a module of the standard library."""
    from importlib.machinery import SourceFileLoader

    known = sys.modules.get(name)
    if getattr(known, "__file__", None) == path:
        return known
    module = type(sys)(name if known is None else f"_{name}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    SourceFileLoader(module.__name__, path).exec_module(module)
    return module
