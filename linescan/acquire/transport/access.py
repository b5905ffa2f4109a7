"""Who may reach one of the daemon's ZeroMQ sockets: see docs/access.md."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from linescan.acquire.transport.connection import News
from linescan.acquire.transport.keys import read_admitted, read_daemon_secret
from linescan.acquire.transport.sockets import Role, Socket, check_endpoint
from linescan.core.errors import LinkError, SettingsError

Refused = Callable[[str], None]  # Takes a message, from any thread and at any rate.


@dataclass(frozen=True)
class SocketAccess:
    """With both, a peer needs both."""

    keys: Path | None = None  # A folder: the daemon's secret key, and the peers' public ones.
    allow: tuple[str, ...] = ()  # Addresses and networks.

    def __bool__(self) -> bool:
        return bool(self.keys or self.allow)

    def check(self, role: Role, endpoint: str, prefix: str = "") -> None:
        """Refuse what would let anybody in. `prefix` is what goes before an option's name."""
        is_tcp = check_endpoint(endpoint).startswith("tcp://")
        host = endpoint.removeprefix("tcp://").rpartition(":")[0]
        if role == "bind" and is_tcp and not self and not is_loopback(host):
            raise SettingsError(
                f"{endpoint} would be open to anybody on the network; give {prefix}keys (a folder "
                f"made by `linescan keys`) or {prefix}allow (addresses), or bind 127.0.0.1"
            )
        if self.networks() and not (role == "bind" and is_tcp):
            raise SettingsError(f"{prefix}allow needs a tcp:// endpoint that is bound")
        if self.keys:
            read_daemon_secret(self.keys)

    def networks(self) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(network) for network in self.allow]
        except ValueError as error:
            raise SettingsError(f"allow takes 10.0.0.7 or 10.0.0.0/24: {error}") from error


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


class Gate(ThreadAuthenticator):
    """Judges every peer of the sockets that it guards. A ZeroMQ context can have one."""

    def __init__(
        self, context: zmq.Context[Socket], access: SocketAccess, refused: Refused
    ) -> None:
        super().__init__(context)
        self._keys, self._networks, self._refused = access.keys, access.networks(), refused
        self._address = ""  # Of the peer that is being judged.
        if access:
            self.configure_curve_callback("*", self)
            self.start()

    def guard(self, socket: Socket) -> None:
        """Call it before binding or connecting."""
        if self._keys or self._networks:
            socket.zap_domain = b"*"
        if self._keys:
            socket.curve_secretkey, socket.curve_server = read_daemon_secret(self._keys), True

    def report(self, news: Counter[News]) -> None:
        """Report the peers that failed before they could be judged. Call it regularly."""
        if (self._keys or self._networks) and not self.is_alive():
            raise LinkError("the thread that admits peers has died")
        # A peer of another mechanism often hangs up first. So does a probe of an open port.
        for _ in range(news["mismatched"] + (news["hung_up"] if self._keys else 0)):
            cause = "has no key, or one for another daemon" if self._keys else "seems to use a key"
            self._refused(f"refused a peer that {cause}")

    async def handle_zap_message(self, msg: list[bytes]) -> None:
        """Adds networks to the single addresses that pyzmq knows."""
        _, request_id, _, address, *_ = msg
        self._address = address.decode(errors="replace")
        if self._networks and not self._is_allowed():
            self._refused(f"refused {self._address}, which is not in allow")
            self._send_zap_reply(request_id, b"400", b"Address not allowed")
        else:
            await super().handle_zap_message(msg)

    def callback(self, _domain: str, key: bytes) -> bool:
        """The folder is read each time, so adding or deleting a key needs no restart."""
        is_known = self._keys is not None and key in read_admitted(self._keys)
        if not is_known:
            self._refused(f"refused {self._address}, whose key is not in {self._keys}")
        return is_known

    def _is_allowed(self) -> bool:
        try:
            address = ip_address(self._address)
        except ValueError:
            return False
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self._networks)
