"""From a host that a program asks for to a socket, if the operator allows it.

HostError
    RefusedError        the program may not go there
    UnreachableError    it may, and the host is down
"""

import re
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path

import certifi

from workers.hosts.addresses import Address, objection
from workers.hosts.settings import HostSettings

_CONNECT_SECONDS = 10
_ADDRESSES_TRIED = 4


class HostError(Exception):
    pass


class RefusedError(HostError):
    pass


class UnreachableError(HostError):
    pass


def _ask_the_system(name: str) -> Sequence[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


@dataclass(frozen=True)
class AllowedHosts:
    rules: Mapping[str, HostSettings] = field(default_factory=dict)
    resolve: Callable[[str], Sequence[str]] = _ask_the_system
    labels: Mapping[str, object] = field(default_factory=dict)
    """For the log."""

    def of_trial(self, project: str, **labels: object) -> "AllowedHosts":
        rules = {name: rule for name, rule in self.rules.items() if project in (rule.projects or [project])}
        return replace(self, rules=rules, labels={"project": project, **labels})

    @property
    def certificates(self) -> bytes:
        """A sandbox may have no trust store of its own."""
        own = sorted({rule.ca_file for rule in self.rules.values() if rule.ca_file})
        return _joined((Path(certifi.where()), *own))

    def rule_for(self, host: str, port: int) -> str:
        """The closest pattern that covers a canonical host. A name with none is never even looked up."""
        labels = host.split(".")
        patterns = (host, *(".".join(["*", *labels[at:]]) for at in range(1, len(labels))))
        pattern = next((each for each in patterns if each in self.rules), None)
        if pattern is None:
            raise RefusedError("the operator has not allowed this host")
        if port not in self.rules[pattern].ports:
            raise RefusedError("the operator has not allowed this port")
        return pattern

    def connect(self, host: str, port: int) -> tuple[socket.socket, Address]:
        """The name is resolved once, and the socket is given the very address that was checked."""
        trouble = "it has no address"
        for address in self._checked(host, self.rule_for(host, port))[:_ADDRESSES_TRIED]:
            try:
                return _dial(address, port), address
            except OSError as error:
                trouble = error.strerror or str(error)
        raise UnreachableError(trouble)

    def _checked(self, host: str, pattern: str) -> list[Address]:
        with suppress(ValueError):
            return [ip_address(host)]  # Its rule names it.
        try:
            found = list(dict.fromkeys(ip_address(each.partition("%")[0]) for each in self.resolve(host)))
        except OSError as error:
            # Under a wildcard, a program can make up a name.
            if pattern != host and error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
                raise RefusedError("there is no host of this name") from None
            raise UnreachableError(f"its name could not be resolved: {error.strerror or error}") from None
        named = [ip_network(each) for each in self.rules[pattern].addresses]
        objections = {address: objection(address, named) for address in found}
        if found and all(objections.values()):
            raise RefusedError(f"it has a {objections[found[0]]} address, which the operator has not named")
        return [address for address in found if not objections[address]]


def _dial(address: Address, port: int) -> socket.socket:
    made = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        made.settimeout(_CONNECT_SECONDS)
        made.connect((str(address), port))
        made.settimeout(None)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError:
        made.close()
        raise
    return made


@cache
def _joined(files: tuple[Path, ...]) -> bytes:
    """Only the certificates: a PEM file may hold a private key too."""
    text = b"\n".join(file.read_bytes() for file in files)
    return b"\n".join(re.findall(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text)) + b"\n"
