"""Finding out what an image or a PDF holds, by way of a process that has limits and no secrets."""

import json
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from orchestrator.shapes import Value
from orchestrator.text import load_json

MAX_PAGES = 100

LIMITS = {
    "seconds": 30,
    "memory": 768 * 2**20,
    "side": 8000,
    # Whatever its shape, an image of this size has fewer than the 30,000 patches that OpenAI takes.
    "pixels": 30_000_000,
    "pages": MAX_PAGES,
    "characters": 1_000_000,
}
# The child's own limit is on processor time, so that a busy machine refuses no file. This one is for a hang.
_PATIENCE_SECONDS = 300
_START = (
    "import json, sys; limits, *sys.path = sys.argv[1:]; "
    "from orchestrator.testsets.media_reader import serve; serve(json.loads(limits))"
)


class Found(Value):
    fault: str | None = None
    width: int = 0
    height: int = 0
    pages: int = 0
    scanned_pages: int = 0
    text: str = ""


class MediaReader:
    """Starting the process takes longer than reading most files, so one lasts as long as this object."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def read(self, media_type: str, raw: bytes) -> Found:
        child = self._child = self._child or self._start()
        if answer := _exchange(child, f"{media_type} {len(raw)}\n".encode() + raw):
            return Found.model_validate(load_json(answer))
        self._child = None
        _stop(child)
        if child.returncode == -signal.SIGPROF:
            return Found(fault=f"takes more than {LIMITS['seconds']} s to read")
        return Found(fault="could not be read within the limits on time and memory")

    def _start(self) -> subprocess.Popen[bytes]:
        paths = [Path(__file__).resolve().parents[2], *(Path(path).absolute() for path in sys.path)]
        child = subprocess.Popen(
            [sys.executable, "-I", "-c", _START, json.dumps(LIMITS), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={},
            cwd="/",
        )
        weakref.finalize(self, _stop, child)
        if not _exchange(child, b""):
            raise RuntimeError("the process that reads attachments did not start")
        return child


def _exchange(child: subprocess.Popen[bytes], request: bytes) -> bytes:
    """The child's answer, or nothing if it died first."""
    assert child.stdin is not None
    assert child.stdout is not None
    watchdog = threading.Timer(_PATIENCE_SECONDS, child.kill)
    watchdog.start()
    try:
        child.stdin.write(request)
        child.stdin.flush()
        answer: bytes = child.stdout.readline()
    except BrokenPipeError:
        return b""
    finally:
        watchdog.cancel()
    return answer if answer.endswith(b"\n") else b""


def _stop(child: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), child:
        child.kill()
    child.wait()
