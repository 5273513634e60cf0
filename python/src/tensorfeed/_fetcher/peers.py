"""Who is at an address: its user, and why a connection to it fails."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import ssl
import struct
from collections.abc import Iterator
from pathlib import Path

from .._credentials import Tls
from ..errors import FeedError

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

SOCKET_TABLES = [Path("/proc/net/tcp"), Path("/proc/net/tcp6")]
LISTENING = "0A"
PROBE_SECONDS = 3
NO_ONE_THERE = re.compile(r"refused|timed out|timeout|deadline|unreachable|no route", re.IGNORECASE)
UNTRUSTED = re.compile(r"CERTIFICATE_VERIFY_FAILED|certificate verify failed")
MISNAMED = re.compile(r"is not in peer certificate|Hostname Verification Check failed")


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _plain(ip: IpAddress) -> IpAddress:
    return getattr(ip, "ipv4_mapped", None) or ip


def _listeners(port: int) -> Iterator[tuple[IpAddress, int]]:
    """Each with its owner."""
    for table in filter(Path.exists, SOCKET_TABLES):
        with table.open() as lines:
            for _, local, _, state, _, _, _, user, *_ in map(str.split, lines):
                digits, _, own_port = local.partition(":")
                if state == LISTENING and int(own_port, 16) == port:
                    words = struct.unpack(f">{len(digits) // 8}I", bytes.fromhex(digits))
                    yield _plain(ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))), int(user)


def checked_address(address: str) -> str | None:
    """Any user can take a port that a server has left, so one on loopback must be this user's or root's.

    Gives the address to call, or None if no one listens there.
    """
    host, port = _split(address)
    try:
        found = [
            _plain(ipaddress.ip_address(info[4][0])) for info in socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM)
        ]
    except OSError:
        return address
    local = [
        ipaddress.ip_address("127.0.0.1") if ip.is_unspecified else ip
        for ip in found
        if ip.is_loopback or ip.is_unspecified
    ]
    if not local or not SOCKET_TABLES[0].exists():
        return address
    listeners = list(_listeners(port))
    for ip in sorted(local, key=lambda ip: ip.version):
        # As the kernel chooses: the exact address, then any of its family, then any at all.
        owners = [user for bound, user in listeners if bound == ip] or [
            user for bound, user in listeners if bound.is_unspecified and bound.version >= ip.version
        ]
        if strangers := set(owners) - {os.geteuid(), 0}:
            raise FeedError(
                "UNAUTHENTICATED",
                f"The server on port {port} of this machine belongs to user {min(strangers)}, and this is user "
                f"{os.geteuid()}, so it was not called. If it is the right one, give its token (TENSORFEED_TOKEN) "
                "or, if it has none, set TENSORFEED_INSECURE=1",
            )
        if owners:
            return f"[{ip}]:{port}" if ip.version == 6 else f"{ip}:{port}"
    return None


def _probe(address: str) -> str:
    """How far a TLS connection gets. Nothing is sent on it, so it may look at a server that it does not trust."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(socket.create_connection(_split(address), PROBE_SECONDS)) as connection:
            # An HTTP/2 server that accepts a connection speaks first.
            return "served" if connection.recv(1) else "failed"
    except ssl.SSLError as error:
        if re.search("WRONG_VERSION_NUMBER|PACKET_LENGTH|RECORD_LAYER_FAILURE", str(error)):
            return "plain"
        return "denied" if "ACCESS_DENIED" in str(error) else "failed"
    except OSError:
        return "failed"


def why_refused(address: str, tls: Tls | None, failure: str) -> str | None:
    """gRPC reports a failed handshake as it does an absent server. Gives the cause, if waiting will not mend it."""
    subject = f"The certificate of the server at {address}"
    if tls and MISNAMED.search(failure):
        name = tls.server_name or _split(address)[0]
        return f'{subject} is not for {name}. Add that name to it, or give one that it has as server_name of "tls"'
    if UNTRUSTED.search(failure):
        return f'{subject} has expired, or comes from a CA that this side does not trust. Give that CA as ca of "tls"'
    if NO_ONE_THERE.search(failure):
        return None
    ending = _probe(address)
    if not tls:
        advice = 'Write its address as grpcs://, or set the option "tls"'
        return f"The server at {address} speaks only TLS. {advice}" if ending == "served" else None
    if ending == "plain":
        return f'The server at {address} does not speak TLS. Give it a certificate, or use grpc:// and no option "tls"'
    if ending == "denied":
        return (
            f"The server at {address} lets in only its own user, as TLS alone does not say who is calling. Give the "
            "service a token (--token-file, TENSORFEED_TOKEN) or mutual TLS (--tls-client-ca)"
        )
    if ending == "served" and tls.cert:
        return (
            f"The server at {address} refused this side's certificate, which must be valid now, come from a CA in the "
            "server's clientCa (--tls-client-ca), and allow client authentication"
        )
    return None
