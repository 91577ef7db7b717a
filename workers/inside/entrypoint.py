"""The program that an `entrypoint` step runs. It calls a team's function once for each customer turn."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import sys
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from typing import Any

from .steps import messages_of

_SESSION = "trial"


def main() -> None:
    module, _, name = sys.argv.pop(1).partition(":")
    sys.path[0] = str(Path.cwd())
    function: Any = reduce(getattr, name.split("."), importlib.import_module(module))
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
    # A thread that the function left running must not keep the trial waiting.
    os._exit(0)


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
    returned = function(*positional, **named)
    return _loop().run_until_complete(returned) if inspect.isawaitable(returned) else returned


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
    raise TypeError(f"the function returned a value of type {type(value).__name__}, which is not JSON")


def _tell(url: str, said: str | None) -> Any:
    from http.client import HTTPConnection

    _, _, host, path = url.split("/", 3)
    connection = HTTPConnection(host)
    try:
        connection.request("POST", f"/{path}", json.dumps({"text": said}).encode())
        return json.load(connection.getresponse())
    finally:
        connection.close()
