"""Stand in for the model of `trialyard build`: serve a folder of written replies as Chat Completions.

With a command after `--`, serve while it runs, and give it settings that name this server. Without one,
print those settings and serve until interrupted. The model is `written/replies`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from written_replies import Json, Replies, RepliesError

SETTINGS = """\
[providers.written]
kind = "openai"
base_url = "http://127.0.0.1:{port}/v1"
prices.replies = {{input = 0, output = 0}}
"""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, replies: Replies, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.replies = replies


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        try:
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = json.loads(raw)
            text = self.server.replies.answer(request["messages"])
        except RepliesError as error:
            self._send(400, {"error": {"message": str(error)}})
        except (ValueError, LookupError, TypeError) as error:
            self._send(400, {"error": {"message": f"this is not a request of a build: {error!r}"}})
        else:
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": len(text) // 4}
            self._send(200, {"model": "replies", "choices": [choice], "usage": usage})

    def _send(self, status: int, document: Json) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for each request would bury the build's own progress."""


def serve(server: Server, command: list[str]) -> int:
    settings = SETTINGS.format(port=server.server_port)
    if not command:
        print(f"# Add this to the workers' trialyard.toml, and restart them.\n{settings}", flush=True)
        server.serve_forever()
        return 0
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "trialyard.toml")
        config.write_text(settings)
        process = subprocess.Popen(command, env=os.environ | {"TRIALYARD_CONFIG": str(config)})
        while process.returncode is None:
            # Ctrl-C reaches the command too, which needs its model until it has stopped.
            with suppress(KeyboardInterrupt):
                process.wait()
    server.shutdown()
    return process.returncode


def main() -> int:
    own, command = sys.argv[1:], []
    if "--" in own:
        own, command = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replies", type=Path, help="the folder of replies")
    parser.add_argument("documents", type=Path, help="the folder of the policies and tools.json")
    parser.add_argument("--port", type=int, default=0, help="by default, any free one")
    arguments = parser.parse_args(own)
    try:
        with Server(Replies(arguments.replies, arguments.documents), arguments.port) as server:
            return serve(server, command)
    except (RepliesError, OSError, OverflowError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
