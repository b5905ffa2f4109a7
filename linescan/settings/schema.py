"""What can be set, and what goes together: see docs/settings.md."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    PlainValidator,
    SecretStr,
    field_validator,
    model_validator,
)

from linescan.acquire.transport.access import SocketAccess, is_loopback
from linescan.acquire.wire.messages import Protocol
from linescan.core.camera import SurfaceChoice
from linescan.core.events import Decide
from linescan.core.frame import Channel
from linescan.core.route import Route
from linescan.core.rules import ANY_DEFECT, Rule
from linescan.inference.engine import BackendChoice, Precision

SILENT_SECONDS = 10

Pitch = Annotated[float, Field(gt=0, le=1000)]
Offset = Annotated[float, Field(ge=-1e9, le=1e9)]
Endpoints = str | dict[Channel, str]
Threshold = Annotated[float, Field(gt=0, lt=1)]


def _as(kind: type) -> PlainValidator:
    """Some tables are stored with the events, and so have their checks in a type of the core."""

    def convert(value: object) -> object:
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            message = str(error).replace("Object contains unknown field", "unknown key")
            raise ValueError(message.replace("$.", "")) from error

    return PlainValidator(convert)


Rules = Annotated[tuple[Annotated[Rule, _as(Rule)], ...], Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class HttpSettings(_Table):
    listen: str = "127.0.0.1:9478"
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    allow: tuple[IPvAnyNetwork, ...] = ()
    hosts: tuple[str, ...] = ()  # Names by which browsers reach this machine.

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @field_validator("listen")
    @classmethod
    def _has_host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{listen!r} is not a host and port such as 127.0.0.1:9478")
        return listen

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not (self.token or self.allow or is_loopback(self.address[0])):
            raise ValueError(f"{self.listen} is open to the network; set token, or allow")
        return self


class _Guarded(_Table):
    keys: Path | None = None
    allow: tuple[str, ...] = ()

    @property
    def access(self) -> SocketAccess:
        return SocketAccess(self.keys, self.allow)


class PublishSettings(_Guarded):
    bind: str = "tcp://127.0.0.1:5556"


class MqttSettings(_Table):
    broker: str
    topic: Annotated[str, Field(max_length=200)] = "linescan"
    client_id: Annotated[str, Field(pattern=r"^[\w./:-]{1,200}$")] | None = None
    username: Annotated[str, Field(max_length=1000)] | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    verify: bool = True
    alarm_seconds: Annotated[float, Field(ge=1, le=86_400)] = 10
    silent_seconds: Annotated[float, Field(ge=1, le=1e9)] = SILENT_SECONDS

    @field_validator("broker")
    @classmethod
    def _is_a_url(cls, broker: str) -> str:
        """No message here quotes it, in case it holds a password."""
        if "@" in broker:
            raise ValueError("leave the user out of the address; set username and password_file")
        with suppress(ValueError):
            url = urlsplit(broker)
            is_plain = not (url.path.strip("/") or url.query or url.fragment) and url.port != 0
            if url.scheme in ("mqtt", "mqtts") and url.hostname and is_plain:
                return broker
        raise ValueError("give mqtts://HOST:PORT or, for no TLS, mqtt://HOST:PORT")

    @field_validator("topic")
    @classmethod
    def _can_be_published_on(cls, topic: str) -> str:
        if not re.fullmatch(r"[^$+#]([^+#]*[^+#/])?", topic) or not topic.isprintable():
            raise ValueError(f"{topic!r} is not a topic such as linescan/mill-1")
        return topic

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if self.password and self.password_file:
            raise ValueError("give password_file or LINESCAN_MQTT__PASSWORD, and not both")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and urlsplit(self.broker).scheme != "mqtts":
            raise ValueError("certificates are for TLS, so broker must begin with mqtts://")
        return self


class RecordSettings(_Table):
    keep: Literal["always", "defects"]
    quota_gb: Annotated[float, Field(ge=0.001, le=1e9)] = 10


class GnssSettings(_Table):
    source: str


class RetentionSettings(_Table):
    max_gb: Annotated[float, Field(ge=0.001, le=1e9)] | None = None
    days: Annotated[float, Field(gt=0)] | None = None
    picture_days: Annotated[float, Field(gt=0)] | None = None


class RecipeSettings(_Table):
    """What is left out is as the camera has it."""

    pieces: tuple[str, ...] = ()  # Patterns for the names of the pieces that take this recipe.
    model: Annotated[str, Field(min_length=1)] | None = None
    threshold: Threshold | None = None
    nuisance: tuple[str, ...] | None = None
    decide: Decide | None = None
    rules: Rules | None = None


class CameraSettings(_Guarded):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    model: Annotated[str, Field(min_length=1)]
    threshold: Threshold | None = None
    nuisance: tuple[str, ...] | None = None
    bind: Endpoints | None = None
    connect: Endpoints | None = None
    socket: Literal["pull", "sub"] | None = None
    protocol: Protocol = "linescan"
    channels: Annotated[tuple[Channel, ...], Field(min_length=1, max_length=3)] | None = None
    bits: Annotated[int, Field(ge=8, le=16)] | None = None
    backend: BackendChoice = "auto"
    compile: bool = True
    precision: Precision = "float32"
    device: Annotated[int, Field(ge=0)] = 0
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    decide: Decide = "cnn"
    surface: SurfaceChoice = "auto"
    calibration: Path | None = None
    mm_per_line: Pitch | None = None
    mm_per_column: Pitch | None = None
    offset_mm: Offset = 0
    along_offset_mm: Offset = 0
    mirrored: bool = False
    group: str | None = None
    side: str | None = None
    record: RecordSettings | None = None
    shadow: Annotated[str, Field(min_length=1)] | None = None

    @property
    def endpoints(self) -> dict[Channel | None, str]:
        given = self.bind or self.connect or {}
        return {None: given} if isinstance(given, str) else dict(given.items())

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.bind) == bool(self.connect):
            raise ValueError('give either bind or connect, such as bind = "tcp://127.0.0.1:5555"')
        if self.channels and len(set(self.channels)) < len(self.channels):
            raise ValueError("channels names one channel twice")
        if self.protocol == "imagezmq" and self.socket == "pull":
            raise ValueError('imageZMQ has no PUSH mode; leave socket out, or set it to "sub"')
        return self


class Settings(_Table):
    state_dir: Path
    http: HttpSettings = HttpSettings()
    publish: PublishSettings = PublishSettings()
    mqtt: MqttSettings | None = None
    cameras: Annotated[list[CameraSettings], Field(min_length=1, max_length=256)]
    log: Literal["text", "json"] = "text"
    retention: RetentionSettings = RetentionSettings()
    rules: Rules = ANY_DEFECT
    recipes: dict[str, RecipeSettings] = {}
    route: Annotated[Route, _as(Route)] | None = None
    gnss: GnssSettings | None = None
    mileposts: Path | None = None
    joints: Path | None = None
    rolls: Path | None = None
    codes: Path | None = None

    @property
    def silent_seconds(self) -> float:
        """After this long with no frame, a camera is blind."""
        return self.mqtt.silent_seconds if self.mqtt else SILENT_SECONDS

    def partners_of(self, camera: CameraSettings) -> tuple[str, ...]:
        others = (other for other in self.cameras if other is not camera)
        return tuple(other.name for other in others if camera.group and other.group == camera.group)

    @model_validator(mode="after")
    def _nothing_is_shared(self) -> Self:
        names = [camera.name for camera in self.cameras]
        if twice := _repeated(names):
            raise ValueError(f"two cameras are named {twice!r}")
        views = [(camera.group, camera.side) for camera in self.cameras]
        for camera, view in zip(self.cameras, views, strict=True):
            if camera.group and views.count(view) > 1 and camera.mm_per_column is None:
                raise ValueError(f"camera {camera.name} has neighbours, and so needs mm_per_column")
        if "default" in self.recipes:
            raise ValueError("the recipe `default` is the cameras' own settings; use another name")
        bound = [end for camera in self.cameras if camera.bind for end in camera.endpoints.values()]
        fixed = [
            end
            for end in (*bound, self.publish.bind, f"tcp://{self.http.listen}")
            if not end.endswith(("*", ":0"))
        ]
        if twice := _repeated(fixed):
            raise ValueError(f"{twice} is bound twice; every socket needs its own endpoint")
        return self


def known_keys(table: type[_Table] = _Table) -> set[str]:
    """Those of every table."""
    return set(table.model_fields).union(*map(known_keys, table.__subclasses__()))


def _repeated(values: list[str]) -> str | None:
    return next((value for value in values if values.count(value) > 1), None)
