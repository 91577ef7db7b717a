"""Reading a program's request to the proxy, and passing plain HTTP on."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from workers.hosts.settings import canonical
from workers.sandbox.frames import Knock

CONNECT = "CONNECT"
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,200}")
_FIELD_VALUE = re.compile(r"[\t -~\x80-\xff]*")
_OF_ONE_HOP = {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"}
_WRITTEN_AFRESH = {"host", "content-length", "transfer-encoding", "expect"}
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})")


@dataclass(frozen=True)
class Asked:
    method: str
    host: str
    port: int
    path: str | None = None
    """Without its query, which may hold a secret."""
    request: bytes = field(default=b"", repr=False)


def is_for_a_host(knock: Knock) -> bool:
    return not knock.path.startswith("/")


def read(knock: Knock) -> Asked:
    """Raises ValueError."""
    if not (_TOKEN.fullmatch(knock.method) and re.fullmatch(r"[!-~]+", knock.path)):
        raise ValueError("its first line is not HTTP")
    tunnel = knock.method == CONNECT
    url = urlsplit(f"//{knock.path}" if tunnel else knock.path)
    port = url.port if tunnel or url.port is not None else 80
    if url.scheme != ("" if tunnel else "http") or not url.hostname or not port:
        raise ValueError("a proxy takes an http:// URL, or CONNECT to a host and a port")
    try:
        host = canonical(url.hostname)
    except ValueError:
        raise ValueError("its host is neither a name nor an address") from None
    if tunnel:
        return Asked(CONNECT, host, port)
    path = url.path or "/"
    first = f"{knock.method} {path}{'?' if url.query else ''}{url.query} HTTP/1.1"
    # A server with many names must not be asked for another than the one that was allowed.
    authority = (f"[{host}]" if ":" in host else host) + ("" if port == 80 else f":{port}")
    return Asked(knock.method, host, port, path, _request(first, authority, knock))


def _request(first: str, authority: str, knock: Knock) -> bytes:
    lines = [first, f"Host: {authority}", "Connection: close"]
    for name, value in knock.headers.items():
        if not (_TOKEN.fullmatch(name) and _FIELD_VALUE.fullmatch(value)):
            raise ValueError("one of its headers is not HTTP")
        if name.lower() not in _OF_ONE_HOP | _WRITTEN_AFRESH:
            lines.append(f"{name}: {value}")
    if knock.body or knock.method not in ("GET", "HEAD"):
        lines.append(f"Content-Length: {len(knock.body)}")
    return "\r\n".join([*lines, "", knock.body]).encode("latin-1")


def closing_head(head: bytes) -> tuple[int, bytes]:
    """A response's status, and its head, which now says that the connection ends. Raises ValueError."""
    first, *lines = head.split(b"\r\n")
    if not (found := _STATUS_LINE.match(first)):
        raise ValueError("its reply is not HTTP")
    kept = (line for line in lines if line.partition(b":")[0].lower().decode("latin-1") not in _OF_ONE_HOP)
    return int(found[1]), b"\r\n".join([first, *kept, b"Connection: close", b"", b""])
