"""The operator's allowed hosts, in `trialyard.toml`."""

import re
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, IPvAnyNetwork, StrictInt

from orchestrator.shapes import Input, Name

_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?"
# A resolver reads a name that ends in a number, such as 0x7f.1, as an address.
_NAME = re.compile(rf"({_LABEL}\.)*(?!\d+$|0x[0-9a-f]*$){_LABEL}")


def canonical(host: str) -> str:
    """One spelling for each name and address. Raises ValueError for what is neither."""
    with suppress(ValueError):
        if "%" not in host:
            return str(ip_address(host))
    name = host.lower().removesuffix(".")
    if not host.isascii() or len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("must be a host's name or address, with no scheme or port, as in api.example.com")
    return name


def _check_pattern(pattern: str) -> str:
    if not pattern.startswith("*."):
        return canonical(pattern)
    if "." not in (domain := canonical(pattern[2:])) or not _NAME.fullmatch(domain):
        raise ValueError("a wildcard needs a domain of at least two parts, as in *.example.com")
    return f"*.{domain}"


def _check_certificates(path: Path) -> Path:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise ValueError("must be a readable file of PEM certificates") from None
    return path


HostPattern = Annotated[str, AfterValidator(_check_pattern)]
CertificateFile = Annotated[Path, AfterValidator(_check_certificates)]


class HostSettings(Input):
    ports: tuple[Annotated[StrictInt, Field(ge=1, le=65_535)], ...] = Field(default=(80, 443), min_length=1)
    addresses: tuple[IPvAnyNetwork, ...] = ()
    """The private addresses, or ranges, that its name may stand for."""
    projects: tuple[Name, ...] | None = Field(default=None, min_length=1)
    ca_file: CertificateFile | None = None
    max_mb: StrictInt = Field(default=128, ge=1, le=100_000)
    """What one program may receive from it."""
