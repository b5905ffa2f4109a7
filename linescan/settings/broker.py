"""Where the broker is, how to be let in, and what the topics are called."""

import logging
import ssl
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote, urlsplit

from linescan.acquire.transport.access import is_loopback
from linescan.core.errors import SettingsError
from linescan.files.failures import failing_to
from linescan.settings.schema import MqttSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None
    username: str | None
    password: str | None = field(repr=False)
    client_id: str
    root: str

    def topic(self, *levels: str) -> str:
        return "/".join([self.root, *map(_as_level, levels)])


def broker_of(settings: MqttSettings) -> Broker:
    """Check all that can be checked with no socket."""
    if not find_spec("paho"):
        raise SettingsError("[mqtt] needs paho-mqtt; install linescan[mqtt]")
    url = urlsplit(settings.broker)
    host, tls = str(url.hostname), _tls(settings) if url.scheme == "mqtts" else None
    password = _password(settings)
    if password and not (tls and settings.verify) and not is_loopback(host):
        log.warning("mqtt: without verified TLS, others on the network can read the password")
    port = url.port or (8883 if tls else 1883)
    client_id = settings.client_id or settings.topic
    return Broker(host, port, tls, settings.username, password, client_id, settings.topic)


def _as_level(name: str) -> str:
    """Escape what would make more levels or a wildcard, or make a broker hang up."""
    return "".join(c if c.isprintable() and c not in "/+#%" else quote(c, safe="") for c in name)


def _password(settings: MqttSettings) -> str | None:
    if settings.password_file is None:
        return settings.password.get_secret_value() if settings.password else None
    try:
        password = _read("password_file", settings.password_file).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeError:
        password = ""
    if not 0 < len(password) <= 16_000:
        raise SettingsError(f"mqtt.password_file {settings.password_file} holds no password")
    return password


def _tls(settings: MqttSettings) -> ssl.SSLContext:
    for key in ("ca_file", "cert_file", "key_file"):
        if path := getattr(settings, key):
            _read(key, path)
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except ssl.SSLError as error:
        raise SettingsError(f"mqtt.ca_file {settings.ca_file} holds no PEM certificate") from error
    if not settings.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        if settings.cert_file:  # With no password at all, OpenSSL would ask on the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except ssl.SSLError as error:
        raise SettingsError(
            "mqtt.cert_file and key_file must be a PEM certificate and its unencrypted key"
        ) from error
    return context


def _read(key: str, path: Path) -> bytes:
    with failing_to(f"read mqtt.{key} {path}", SettingsError):
        return path.read_bytes()
