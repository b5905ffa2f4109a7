"""CurveZMQ keys, in ZeroMQ's certificate format: see docs/access.md.

The daemon is always the CURVE server, whichever end binds. So a peer needs one file: its own pair
of keys, with the daemon's public key beside them.
"""

import logging
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zmq

from linescan.core.errors import InputError, SettingsError

DAEMON = "daemon"
PUBLIC, SECRET = ".key", ".key_secret"
_KEY_LINE = re.compile(rb"""^\s*(\w+)-key\s*=\s*["']?([^\s"']{40})["']?\s*$""", re.MULTILINE)
_FILE_BYTES = 1 << 16

log = logging.getLogger(__name__)


class PeerKey(NamedTuple):
    public: bytes
    secret: bytes
    daemon: bytes

    def __repr__(self) -> str:
        return "PeerKey(...)"

    def present_on(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey, socket.curve_secretkey = self.public, self.secret
        socket.curve_serverkey = self.daemon


def make_keys(folder: Path, peers: list[str]) -> list[Path]:
    """Give the new peers' secret files. The daemon's are made once, and nothing is replaced."""
    for name in peers:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name) or name == DAEMON:
            raise InputError(f"{name!r} cannot name a peer; use a word such as left-camera")
        if any((folder / f"{name}{suffix}").exists() for suffix in (PUBLIC, SECRET)):
            raise InputError(f"{folder} has a key for {name}; delete its files to replace it")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / f"{DAEMON}{SECRET}").exists():
        _write_pair(folder, DAEMON, "")
    daemon = zmq.curve_public(read_daemon_secret(folder)).decode()
    metadata = f'    daemon-key = "{daemon}"\n'
    return [_write_pair(folder, name, metadata) for name in dict.fromkeys(peers)]


def read_daemon_secret(folder: Path) -> bytes:
    return _read_secret(folder / f"{DAEMON}{SECRET}")["secret"]


def read_peer_key(path: Path) -> PeerKey:
    keys = _read_secret(path)
    if DAEMON not in keys:
        raise SettingsError(f"{path} is not a peer's key; make one with `linescan keys`")
    return PeerKey(zmq.curve_public(keys["secret"]), keys["secret"], keys[DAEMON])


def read_admitted(folder: Path) -> set[bytes]:
    """The public keys that lie in the folder now. A damaged file admits nobody, and bars nobody."""
    admitted = set()
    for path in folder.glob(f"*{PUBLIC}"):
        with suppress(OSError, KeyError):
            admitted.add(_keys_in(path)["public"])
    return admitted


def _read_secret(path: Path) -> dict[str, bytes]:
    try:
        keys, mode = _keys_in(path), path.stat().st_mode
    except OSError as error:
        raise SettingsError(
            f"cannot read {path}: {error.strerror}; `linescan keys` makes keys"
        ) from error
    try:
        for key in keys.values():
            zmq.curve_public(key)
    except zmq.ZMQError as error:
        raise SettingsError(f"{path} holds a damaged key") from error
    if "secret" not in keys:
        raise SettingsError(f"{path} holds no secret key; give the file that ends in {SECRET}")
    if mode & stat.S_IROTH:
        log.warning("every user can read %s; run chmod o-r on it", path)
    return keys


def _keys_in(path: Path) -> dict[str, bytes]:
    with path.open("rb") as file:
        return {kind.decode(): key for kind, key in _KEY_LINE.findall(file.read(_FILE_BYTES))}


def _write_pair(folder: Path, name: str, metadata: str) -> Path:
    public, secret = (key.decode() for key in zmq.curve_keypair())
    text = f'metadata\n{metadata}curve\n    public-key = "{public}"\n'
    _create(folder / f"{name}{SECRET}", f'{text}    secret-key = "{secret}"\n', 0o600)
    _create(folder / f"{name}{PUBLIC}", text, 0o644)
    return folder / f"{name}{SECRET}"


def _create(path: Path, text: str, mode: int) -> None:
    """The file has its mode from the first moment."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
        file.write(text)
