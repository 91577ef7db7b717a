"""The program that an `entrypoint` step runs. It calls a team's function once for each customer turn."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import sys
from collections.abc import AsyncIterator, Callable
from functools import cache, reduce
from pathlib import Path
from typing import Any, cast

from .steps import messages_of

MISSING_MODULE = (
    "It is in neither the pipeline's folder nor a package that its requirements.txt or pyproject.toml lists."
)
_SESSION = "trial"


def main() -> None:
    look_in_folder()
    try:
        _converse(find(sys.argv.pop(1)))
    except Exception as error:
        _explain(error)
        os._exit(1)
    # A thread that the function left running must not keep the trial waiting.
    os._exit(0)


def look_in_folder() -> None:
    sys.path[0] = str(Path.cwd())
    if Path("src").is_dir():
        sys.path.append(str(Path("src").absolute()))


class MisfitError(Exception):
    """The function is not as an entrypoint must be, which no traceback would explain."""


def _explain(error: Exception) -> None:
    import traceback

    if isinstance(error, MisfitError):
        lines = [f"{error}\n"]
    else:
        told = traceback.TracebackException.from_exception(error)
        ours = (main.__code__.co_filename, importlib.__file__, "<frozen importlib")
        told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith(ours)]
        lines = list(told.format())
    if isinstance(error, ModuleNotFoundError):
        lines.append(f"{MISSING_MODULE}\n")
    # The program may have replaced or closed sys.stderr.
    os.write(2, "".join(lines).encode(errors="backslashreplace"))


def find(entrypoint: str) -> Callable[..., Any]:
    module, _, path = entrypoint.partition(":")
    found: Any = importlib.import_module(module)
    try:
        found = reduce(getattr, path.split("."), found)
    except AttributeError as error:
        raise MisfitError(f"the entrypoint {entrypoint} was not found: {error}") from None
    if not callable(found):
        kind = type(found).__name__
        raise MisfitError(
            f"{entrypoint} is of type {kind}: name a function that calls it and returns the reply"
        )
    return cast("Callable[..., Any]", found)


def _converse(function: Callable[..., Any]) -> None:
    given, context = _read("TRIALYARD_INPUT"), _read("TRIALYARD_CONTEXT")
    customer = os.environ.get("TRIALYARD_CUSTOMER_URL")
    messages = messages_of(given) if given != "" else []
    message = messages[-1]["content"] if isinstance(given, list) and messages == given else given
    reply, said = None, None
    while True:
        if customer and (said is not None or not messages):
            turn = _tell(customer, said)
            if turn["ended"]:
                break
            message = turn["text"]
            messages.append({"role": "user", "content": message})
        history = [dict(each) for each in messages]
        offered = {"input": given, "message": message, "messages": history, "history": history[:-1]}
        reply = _call(function, {**context, **offered, "session_id": _SESSION, "thread_id": _SESSION})
        if not customer:
            break
        said = _words(reply)
        messages.append({"role": "assistant", "content": said})
    Path(os.environ["TRIALYARD_OUTPUT"]).write_text(json.dumps(reply, default=_as_json), encoding="utf-8")


def _read(variable: str) -> Any:
    return json.loads(Path(os.environ[variable]).read_bytes())


def _call(function: Callable[..., Any], offered: dict[str, Any]) -> Any:
    """A first parameter with a name of its own gets the message."""
    positional, named = [], {}
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if at == 0 and parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(offered.get(parameter.name, offered["message"]))
        elif parameter.name in offered:
            named[parameter.name] = offered[parameter.name]
        elif parameter.default is parameter.empty and not hasattr(function, "__wrapped__"):
            raise MisfitError(
                f"the function's parameter {parameter.name!r} needs a default, "
                f"or one of these names: {', '.join(sorted(offered))}"
            )
    returned = function(*positional, **named)
    if inspect.isawaitable(returned):
        returned = _loop().run_until_complete(returned)
    if inspect.isasyncgen(returned):
        return _joined(_loop().run_until_complete(_gathered(returned)))
    return _joined(list(returned)) if inspect.isgenerator(returned) else returned


async def _gathered(pieces: AsyncIterator[Any]) -> list[Any]:
    return [piece async for piece in pieces]


def _joined(pieces: list[Any]) -> str:
    for piece in pieces:
        if not isinstance(piece, str):
            raise MisfitError(f"the function yielded a value of type {type(piece).__name__}, and not text")
    return "".join(pieces)


@cache
def _loop() -> Any:
    """One for all turns, since an async client stays tied to the loop that first used it."""
    import asyncio

    return asyncio.new_event_loop()


def _words(reply: Any) -> str:
    content = reply.get("content") if isinstance(reply, dict) else getattr(reply, "content", reply)
    if isinstance(content, str):
        return content
    return "" if reply is None else json.dumps(reply, default=_as_json, ensure_ascii=False)


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise MisfitError(f"the function returned a value of type {type(value).__name__}, which is not JSON")


def _tell(url: str, said: str | None) -> Any:
    from http.client import HTTPConnection

    _, _, host, path = url.split("/", 3)
    connection = HTTPConnection(host)
    try:
        connection.request("POST", f"/{path}", json.dumps({"text": said}).encode())
        return json.load(connection.getresponse())
    finally:
        connection.close()
