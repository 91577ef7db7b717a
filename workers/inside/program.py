"""The program step: a team's own program, with a loopback port that leads through the door."""

from __future__ import annotations

import binascii
import codecs
import json
import os
import queue
import selectors
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .code_step import FOLDER
from .port import Port
from .steps import StepFailedError, Trial
from .wire import Wire

_HOME = Path("/tmp/program")
_WORK = _HOME / "work"
_OUTPUT = _HOME / "output.json"
_CERTIFICATES = _HOME / "certificates.pem"
_TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_MAX_OUTPUT_BYTES = 8 * 1024 * 1024
_MAX_UNSENT_FRAMES = 64
_CHUNK_BYTES = 64 * 1024
_DUMMY_KEY = "no-key-is-needed"


def run_program(trial: Trial, order: dict[str, Any]) -> dict[str, Any]:
    _lay_out(trial, order)
    with selectors.DefaultSelector() as selector:
        _Run(trial.wire, selector).serve(order)
    return {"type": "done"}


def _lay_out(trial: Trial, order: dict[str, Any]) -> None:
    """It gets a copy of its folder, as programs write beside their code."""
    shutil.rmtree(_HOME, ignore_errors=True)
    source = Path("/bundle", FOLDER)
    _WORK.mkdir(parents=True)
    (_HOME / "attachments").mkdir()
    for file in source.rglob("*"):
        if file.is_file():
            _put(file.relative_to(source), file.read_bytes())
    for name, content in order["files"].items():
        _put(name, binascii.a2b_base64(content))
    if order["script"] is not None:
        from .leavings import make_database

        make_database(_WORK / order["database"], order["script"])
    if order["certificates"]:
        _CERTIFICATES.write_text(order["certificates"], encoding="ascii")
    for name, value in (("input", trial.input), ("context", order["context"])):
        (_HOME / f"{name}.json").write_text(json.dumps(value), encoding="utf-8")


def _put(name: str | Path, content: bytes) -> None:
    path = _WORK / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)


def _variables(url: str, order: dict[str, Any]) -> dict[str, str]:
    variables = {
        **os.environ,
        "PYTHONUNBUFFERED": "1",
        "TRIALYARD_INPUT": f"{_HOME}/input.json",
        "TRIALYARD_CONTEXT": f"{_HOME}/context.json",
        "TRIALYARD_ATTACHMENTS": f"{_HOME}/attachments",
        "TRIALYARD_OUTPUT": str(_OUTPUT),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "AZURE_OPENAI_ENDPOINT"), url),
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY"), _DUMMY_KEY),
        "OPENAI_API_VERSION": "2024-10-21",
        **order["env"],
    }
    # With it, a script could not import the modules beside it.
    variables.pop("PYTHONSAFEPATH", None)
    if order["certificates"]:
        proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        variables.update(proxies, **{name.upper(): value for name, value in proxies.items()})
        variables.update(dict.fromkeys(_TRUST_VARIABLES, str(_CERTIFICATES)), NODE_USE_ENV_PROXY="1")
    if order["has_tools"]:
        variables.update(TRIALYARD_TOOLS_URL=f"{url}/tools", TRIALYARD_MCP_URL=f"{url}/mcp")
    if order["has_customer"]:
        variables["TRIALYARD_CUSTOMER_URL"] = f"{url}/customer"
    return variables


def _command(order: dict[str, Any]) -> list[str]:
    if order["entrypoint"]:
        return ["python3", "-c", f"from {__package__}.entrypoint import main; main()", order["entrypoint"]]
    program, *arguments = order["command"]
    return ["python3" if program == "python" and not shutil.which(program) else program, *arguments]


class _Run:
    def __init__(self, wire: Wire, selector: selectors.BaseSelector) -> None:
        self._wire = wire
        self._selector = selector
        self._unsent: queue.SimpleQueue[tuple[dict[str, Any], int] | None] = queue.SimpleQueue()
        self._port = Port(selector, lambda request, stream: self._unsent.put((request, stream)))
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._dismissed = False

    def serve(self, order: dict[str, Any]) -> None:
        process = self._start(order)
        assert process.stdout is not None
        log = process.stdout.fileno()
        os.set_blocking(log, False)
        ended, tell_ended = os.pipe()
        self._selector.register(self._wire, selectors.EVENT_READ, self._receive)
        self._selector.register(log, selectors.EVENT_READ, lambda: self._follow(log))
        self._selector.register(ended, selectors.EVENT_READ, lambda: self._report(process, log, ended, order))
        # Were this thread to write to the door, it and the worker could each wait for the other to read.
        sender = threading.Thread(target=self._send)
        sender.start()
        threading.Thread(target=_close_after, args=(process, tell_ended)).start()
        while not self._dismissed:
            for key, _ in self._selector.select():
                if key.fd in self._selector.get_map():
                    key.data()
        self._unsent.put(None)
        sender.join()
        process.stdout.close()
        os.close(ended)

    def _start(self, order: dict[str, Any]) -> subprocess.Popen[bytes]:
        command = _command(order)
        try:
            return subprocess.Popen(
                command,
                cwd=_WORK,
                env=_variables(self._port.url, order),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            cause = f"{command[0]!r} could not be started in the sandbox: {error.strerror}"
            raise StepFailedError("crashed", cause) from None

    def _send(self) -> None:
        while waiting := self._unsent.get():
            self._wire.send(*waiting)

    def _receive(self) -> None:
        stream, frame = self._wire.receive_on_any_stream()
        if frame["type"] == "dismiss":
            self._dismissed = True
        elif frame["type"] == "flow":
            self._port.flow(stream, frame)
        else:
            self._port.respond(stream, frame)

    def _follow(self, log: int) -> None:
        if self._unsent.qsize() < _MAX_UNSENT_FRAMES and not self._pass_on(log):
            self._selector.unregister(log)

    def _pass_on(self, log: int) -> bool:
        """Whether the log is still open."""
        try:
            printed = os.read(log, _CHUNK_BYTES)
        except BlockingIOError:
            return True
        if printed:
            self._unsent.put(({"type": "printed", "text": self._decode(printed)}, 0))
        return bool(printed)

    def _report(self, process: subprocess.Popen[bytes], log: int, ended: int, order: dict[str, Any]) -> None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        self._pass_on(log)
        self._port.close()
        for each in (log, ended):
            with suppress(KeyError):
                self._selector.unregister(each)
        exited = {"type": "exited", "status": process.returncode, "output": None}
        try:
            exited["output"] = _read_output()
            if order["database"] or order["leaves"]:
                from .leavings import read_left

                exited.update(read_left(_WORK, order["database"], order["leaves"]))
        except (OSError, ValueError) as error:
            exited["problem"] = str(error)
        self._unsent.put((exited, 0))


def _close_after(process: subprocess.Popen[bytes], descriptor: int) -> None:
    process.wait()
    os.close(descriptor)


def _read_output() -> str | None:
    if not _OUTPUT.is_file():
        return None
    if _OUTPUT.stat().st_size > _MAX_OUTPUT_BYTES:
        raise ValueError(f"its output has more than {_MAX_OUTPUT_BYTES:,} bytes")
    try:
        return _OUTPUT.read_bytes().decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise ValueError("its output is not UTF-8 text") from None
