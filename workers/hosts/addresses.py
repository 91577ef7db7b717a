"""Which addresses an allowed name may stand for. Nothing here touches a network."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_METADATA = tuple(
    map(
        ip_network,
        (
            "169.254.0.0/16",
            "fe80::/10",
            "fd00:ec2::/32",  # AWS
            "fd20:ce::254",  # Google
            "168.63.129.16",  # Azure, and a public address by every other measure
            "100.100.100.200",  # Alibaba
            "192.0.0.192",  # Oracle
        ),
    )
)
_CARRY_IPV4 = tuple(map(IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96")))
_PUBLIC_IPV6 = IPv6Network("2000::/3")
# The standard library's verdict on these depends on its patch version.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "2002::/16")))


def objection(address: Address, named: Collection[Network]) -> str | None:
    """What kind of address it is, if it may not be connected to."""
    if any(address in network for network in _CARRY_IPV4):
        address = IPv4Address(address.packed[-4:])
    covering = [network for network in named if address in network]
    if any(address in network for network in _METADATA):
        # Whoever names a wide private range does not mean to give away the machine's own credentials.
        return None if any(network.num_addresses == 1 for network in covering) else "metadata"
    return None if covering or _is_public(address) else "private"


def _is_public(address: Address) -> bool:
    if any(address in network for network in _SPECIAL) or address.is_multicast:
        return False
    return address.is_global and (address.version == 4 or address in _PUBLIC_IPV6)
