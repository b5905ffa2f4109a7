"""Any camera or frame grabber that has a GenTL producer, through harvesters.

Buffers are fetched raw: harvesters' own unpacking is slow, and keeps the padding of rows.
"""

import logging
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from genicam import genapi, gentl
from harvesters.core import Callback, Harvester, ParameterKey, ParameterSet
from harvesters.util.pfnc import dict_by_ints

from linescan.acquire.bridge.device import Device, Found, as_link_error
from linescan.acquire.bridge.grab import Grab, Incomplete
from linescan.core.errors import LinkError, SettingsError

WAIT_MS = 10  # For one event from the producer.
SDK_ERRORS = (gentl.GenericException, genapi.GenericException)
CHUNK_ADAPTERS = {"GEV": genapi.ChunkAdapterGEV, "U3V": genapi.ChunkAdapterU3V}

_sdk_errors = partial(as_link_error, *SDK_ERRORS)
_silenced = logging.Logger("harvesters", logging.CRITICAL)  # It logs what it also raises.


def find(producer: Path) -> list[Found]:
    with _harvester(producer) as harvester:
        return [
            Found(
                info.property_dict["serial_number"] or info.id_,
                " ".join(info.property_dict[key] or "" for key in ("vendor", "model")),
                producer.name,
                partial(GenTLDevice, producer, info.id_),
            )
            for info in harvester.device_info_list
        ]


def _harvester(producer: Path) -> Any:
    if not producer.is_file():
        raise SettingsError(f"there is no GenTL producer at {producer}")
    harvester = Harvester(config=ParameterSet({ParameterKey.LOGGER: _silenced}))
    try:
        harvester.add_file(str(producer.resolve()), check_validity=True)
    except OSError as error:
        raise SettingsError(f"cannot load the GenTL producer: {error}") from error
    with _sdk_errors():
        harvester.update()
    return harvester


class _Flag(Callback):  # type: ignore[misc]
    raised = False

    def emit(self, context: object = None) -> None:
        self.raised = True


class GenTLDevice(Device):
    def __init__(self, producer: Path, device_id: str) -> None:
        self._harvester = _harvester(producer)
        self._chunks: Any = None
        config = {
            ParameterKey.TIMEOUT_PERIOD_ON_UPDATE_EVENT_DATA_CALL: WAIT_MS,
            ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False,
        }
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            with as_link_error(*SDK_ERRORS, ValueError):
                self._acquirer = self._harvester.create(
                    {"id_": device_id}, config=ParameterSet(config)
                )
        except LinkError:
            self.close()
            raise
        finally:
            # harvesters takes Ctrl-C for itself, and would tear down the camera in mid-call.
            if signal.getsignal(signal.SIGINT) is not on_interrupt:
                signal.signal(signal.SIGINT, on_interrupt)
        self._nodes = self._acquirer.remote_device.node_map
        self._incomplete = _Flag()
        self._acquirer.add_callback(self._acquirer.Events.INCOMPLETE_BUFFER, self._incomplete)

    def read(self, name: str) -> str | None:
        with _sdk_errors():
            node = self._node(name)
            return str(node.to_string(False, True)) if node and genapi.is_readable(node) else None

    def write(self, name: str, value: str | None) -> None:
        with _sdk_errors():
            node = self._node(name)
            if node is None:
                raise LinkError("the camera has no such feature")
            if isinstance(node, genapi.ICommand):
                node.execute()
            elif value is None:
                raise LinkError("it needs a value")
            else:
                node.from_string(value)

    def choices(self, name: str) -> tuple[str, ...]:
        with _sdk_errors():
            node = self._node(name)
            is_choice = isinstance(node, genapi.IEnumeration) and genapi.is_readable(node)
            return tuple(node.symbolics) if is_choice else ()

    def start(self, encoder_chunk: str | None) -> None:
        acquirer, self._encoder_chunk = self._acquirer, encoder_chunk
        self._pixel_format = self.read("PixelFormat") or ""
        self._width, self._height = (int(self.read(name) or 0) for name in ("Width", "Height"))
        self._ticks_per_second = _reported(acquirer.device, "timestamp_frequency") or int(
            self.read("GevTimestampTickFrequency") or 0
        )
        with _sdk_errors():
            if len(acquirer.data_streams) != 1:
                raise SettingsError("the bridge takes cameras with one data stream")
            if encoder_chunk:
                adapter = CHUNK_ADAPTERS.get(acquirer.device.tl_type, genapi.ChunkAdapterGeneric)
                self._chunks = adapter(self._nodes)
            acquirer.num_buffers = max(self.buffer_count(), acquirer.min_num_buffers)
            acquirer.start()

    def grab(self, timeout: float) -> Grab | Incomplete | None:
        with _sdk_errors():
            self._incomplete.raised = False
            buffer = self._acquirer.try_fetch(timeout=timeout, is_raw=True)
            if buffer is None:
                return Incomplete() if self._incomplete.raised else None
            try:
                return self._copy(buffer)
            finally:
                buffer.parent.queue_buffer(buffer)

    def close(self) -> None:
        self._chunks = None  # It must not outlive the node map.
        with suppress(*SDK_ERRORS):
            self._harvester.reset()

    def _node(self, name: str) -> Any:
        try:
            return self._nodes.get_node(name)
        except genapi.LogicalErrorException:
            return None

    def _copy(self, buffer: Any) -> Grab:
        filled = slice(_reported(buffer, "image_offset"), _reported(buffer, "size_filled") or None)
        camera_ns = _reported(buffer, "timestamp_ns")
        if not camera_ns and self._ticks_per_second:
            camera_ns = _reported(buffer, "timestamp", 0) * 10**9 // self._ticks_per_second
        return Grab(
            bytes(memoryview(buffer.raw_buffer)[filled]),
            # A frame grabber may unpack what the camera sent.
            dict_by_ints.get(_reported(buffer, "pixel_format"), self._pixel_format),
            _reported(buffer, "width") or self._width,
            _reported(buffer, "height", self._height),
            delivered_lines=_reported(buffer, "delivered_image_height"),
            padding=_reported(buffer, "padding_x", 0),
            block_id=_reported(buffer, "frame_id"),
            camera_ns=camera_ns or None,
            encoder_count=self._count(buffer) if self._encoder_chunk else None,
        )

    def _count(self, buffer: Any) -> int | None:
        """harvesters would assume the first frame's layout, and repeat a count that is missing."""
        try:
            if isinstance(self._chunks, genapi.ChunkAdapterGeneric):
                layout = buffer.chunk_data_info_list
            else:
                layout = _reported(buffer, "delivered_chunk_payload_size") or buffer.size_filled
            if not layout:
                return None
            self._chunks.attach_buffer(buffer.raw_buffer, layout)
            return int(self._nodes.get_node(self._encoder_chunk).value)
        except SDK_ERRORS:
            return None
        finally:
            self._chunks.detach_buffer()


def _reported(module: Any, name: str, otherwise: int | None = None) -> Any:
    """A producer need not answer every question."""
    try:
        return getattr(module, name)
    except gentl.GenericException:
        return otherwise
