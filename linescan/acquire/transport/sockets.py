"""Open ZeroMQ sockets, and say plainly why one cannot be opened."""

import errno
import re
from typing import Literal

import zmq

from linescan.core.errors import LinkError, SettingsError

Socket = zmq.Socket[bytes]
Role = Literal["bind", "connect"]

# A peer that loses power never closes its end. These find that out in about ten seconds.
_KEEPALIVE = {
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 4,
    zmq.TCP_KEEPALIVE_INTVL: 2,
    zmq.TCP_KEEPALIVE_CNT: 3,
    zmq.HANDSHAKE_IVL: 5000,
}
_NEVER_WORKS = (errno.EINVAL, errno.EPROTONOSUPPORT, errno.ENAMETOOLONG)


def check_endpoint(endpoint: str) -> str:
    form = re.fullmatch(r"ipc://.+|tcp://\S+:(?:\*|([0-9]{1,5}))", endpoint)
    if not form or int(form[1] or 0) > 65535:
        raise _not_an_endpoint(endpoint)
    return endpoint


def attach(socket: Socket, role: Role, endpoint: str) -> str:
    """Bind or connect, and give the endpoint with any wildcard port filled in."""
    check_endpoint(endpoint)
    for option, value in _KEEPALIVE.items():
        socket.setsockopt(option, value)
    socket.setsockopt(zmq.IPV6, "[" in endpoint)
    try:
        if role == "bind":  # ZeroMQ binds to addresses and interfaces, not to host names.
            socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        else:
            socket.connect(endpoint)
    except zmq.ZMQError as error:
        if error.errno in _NEVER_WORKS:
            raise _not_an_endpoint(endpoint) from error
        raise LinkError(f"cannot {role} {endpoint}: {zmq.strerror(error.errno or 0)}") from error
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def _not_an_endpoint(endpoint: str) -> SettingsError:
    if len(endpoint) > zmq.IPC_PATH_MAX_LEN and endpoint.startswith("ipc://"):
        return SettingsError(f"{endpoint} is longer than a socket's path may be")
    return SettingsError(f"{endpoint!r} is not an endpoint such as tcp://127.0.0.1:5555")
