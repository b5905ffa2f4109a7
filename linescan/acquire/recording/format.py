"""The recording format: MCAP, with one wire message in each record. See docs/recording.md.

Headers are stored complete, so that a recording needs none of the camera's settings to be read.
Records are neither chunked nor compressed, so a crash costs only the one being written.
"""

import logging
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC, CompressionType, Writer

from linescan.acquire.transport.receiver import MAX_PART_BYTES, Message
from linescan.acquire.wire.messages import Dialect, decode, encode
from linescan.core.errors import FrameError, InputError
from linescan.core.frame import Control, Frame
from linescan.core.progress import Progress

FORMAT = 1
SUFFIX = ".mcap"

log = logging.getLogger(__name__)


class RecordingInfo(msgspec.Struct, frozen=True):
    """What a file says of itself."""

    id: str
    follows: str | None  # The id of the file that this one continues, with nothing left out.
    camera: msgspec.Raw  # The settings that the events depend on, apart from the model.


class Entry(NamedTuple):
    message: Message | None  # A notice from the API came in none.
    content: Frame | Control
    line: int | None = None  # The number that the frame's first line was given.
    resume: Progress | None = None  # Where a replay that begins with this frame must take up.

    @property
    def size(self) -> int:
        """In memory or on disk, with an allowance for what each adds."""
        unpacked = self.content.pixels.nbytes if isinstance(self.content, Frame) else 0
        return max(unpacked, sum(map(len, self.message.parts if self.message else ()))) + 2048


class RecordingWriter:
    def __init__(self, path: Path, label: RecordingInfo) -> None:
        self._file = path.open("xb")
        self._writer = Writer(self._file, compression=CompressionType.NONE, use_chunking=False)
        self._writer.start()
        fields = {"format": str(FORMAT), "label": msgspec.json.encode(label).decode()}
        self._writer.add_metadata("linescan", fields)
        self._channel = self._writer.register_channel("frames", "linescan", schema_id=0)

    @property
    def size(self) -> int:
        return self._file.tell()

    def write(self, entry: Entry) -> None:
        taken = entry.content.time_ns or 0
        received = entry.message.received_ns or 0 if entry.message else taken
        self._writer.add_message(self._channel, received, _record(entry), taken)
        self._file.flush()

    def close(self) -> None:
        with self._file:
            self._writer.finish()  # type: ignore[no-untyped-call]


class _Resume(msgspec.Struct):
    resume: Progress | None = None


def read_info(path: Path) -> RecordingInfo:
    with _opened(path) as file:
        try:
            fields = next(
                record.metadata
                for record in _records(file)
                if isinstance(record, records.Metadata) and record.name == "linescan"
            )
            if fields["format"] != str(FORMAT):
                raise InputError(
                    f"{path} has recording format {fields['format']}; upgrade linescan to use it"
                )
            return msgspec.json.decode(fields["label"], type=RecordingInfo)
        except (*_DAMAGE, KeyError, StopIteration) as error:
            raise InputError(f"{path} is not a linescan recording, or is damaged") from error


def read_recording(path: Path) -> Iterator[tuple[Frame | Control, Progress | None]]:
    with _opened(path) as file:
        try:
            for record in _records(file):
                if isinstance(record, records.Message):
                    yield _content(record.data)
        except _DAMAGE as error:
            offset = file.tell()
            file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
            if file.read() == MCAP0_MAGIC:
                raise InputError(f"{path} is damaged before byte {offset}") from error
            log.warning("%s was never finished; it is read up to its last whole frame", path)


_DAMAGE = (McapError, struct.error, FrameError, msgspec.DecodeError, ValueError)


def _records(file: BinaryIO) -> Iterator[records.McapRecord]:
    return StreamReader(file, record_size_limit=MAX_PART_BYTES).records


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _record(entry: Entry) -> bytes:
    """A header with all that the daemon assumed filled in, then a newline and the pixels."""
    if entry.message is None:
        return bytes(encode(entry.content)[0])
    parts, content = entry.message.parts, entry.content
    # Unknown keys are kept as they came.
    header: dict[str, Any] = msgspec.json.decode(parts[0], type=dict[str, msgspec.Raw])
    header = {key: msgspec.Raw(bytes(value).replace(b"\n", b" ")) for key, value in header.items()}
    header["time_ns"] = content.time_ns
    if isinstance(content, Control):
        return msgspec.json.encode(header)
    header |= {"channels": content.channels, "bits": content.bits, "resume": entry.resume}
    header["line"] = content.line if entry.line is None else entry.line
    pixels = parts[1]
    if entry.message.dialect.protocol == "imagezmq":
        header |= {"shape": content.pixels.shape, "type": content.pixels.dtype.name}
        pixels = content.pixels.data
    return b"\n".join([msgspec.json.encode(header), pixels])


def _content(record: bytes) -> tuple[Frame | Control, Progress | None]:
    if (end := record.find(b"\n")) < 0:
        return decode([record], Dialect()), None
    header, pixels = record[:end], memoryview(record)[end + 1 :]
    return decode([header, pixels], Dialect()), msgspec.json.decode(header, type=_Resume).resume
