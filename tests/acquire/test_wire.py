import json

import cv2
import numpy as np
import pytest

from linescan.acquire.wire.messages import Dialect, decode, encode
from linescan.acquire.wire.pixel_formats import PIXEL_FORMATS
from linescan.core.errors import FrameError
from linescan.core.frame import Control
from linescan.pipeline.tiles.preprocess import to_bytes


def message(payload=b"", dialect=None, **header):
    return decode([json.dumps(header).encode(), bytes(payload)], dialect or Dialect())


def levels(frame):
    return to_bytes(frame.pixels, frame.bits)


def packed(values, bits):
    """The GenICam bit stream, low bit first, made the slow and obvious way."""
    stream = (values.reshape(-1, 1) >> np.arange(bits)) & 1
    return np.packbits(stream.astype(np.uint8).ravel(), bitorder="little").tobytes()


def test_every_key_of_the_header_arrives():
    frame = message(
        range(12),
        shape=[2, 3, 2],
        type="uint8",
        stream="7f3a",
        line=2**63 - 1,
        channels=["blue", "red"],
        direction=-1,
        position_mm=[10, 9.5],
        time_ns=5,
        piece=12,
        ndattr={"unknown": "ignored"},
    )
    assert frame.pixels.tolist() == np.arange(12).reshape(2, 3, 2).tolist()
    assert (frame.stream, frame.line, frame.piece) == ("7f3a", 2**63 - 1, "12")
    assert (frame.channels, frame.direction) == (("blue", "red"), -1)
    assert (frame.position_mm, frame.time_ns) == ((10, 9.5), 5)
    again = decode(encode(frame), Dialect())
    assert np.array_equal(again.pixels, frame.pixels)
    assert encode(again)[0] == encode(frame)[0]


def test_the_header_overrides_the_settings():
    dialect, payload = Dialect(channels=("blue", "red"), bits=12), bytes(4)
    usual = message(payload, dialect, shape=[1, 1, 2], type="uint16")
    own = message(
        payload, dialect, shape=[1, 1, 2], type="uint16", bits=10, channels=["red", "blue"]
    )
    assert (usual.channels, usual.bits) == (("blue", "red"), 12)
    assert (own.channels, own.bits) == (("red", "blue"), 10)


def test_a_control_message_is_one_part():
    part = b'{"control": "heartbeat", "stream": "s", "line": 4608, "moving": false}'
    assert decode([part], Dialect(), now_ns=7) == Control("heartbeat", "s", 4608, False, 7)


@pytest.mark.parametrize(
    ("name", "payload", "top_bytes"),
    [
        ("Mono8", "00 7F FF", [0x00, 0x7F, 0xFF]),
        ("Mono10", "FF 03 00 02", [0xFF, 0x80]),
        ("Mono12", "BC 0A 23 01", [0xAB, 0x12]),
        ("Mono16", "CD AB 34 12", [0xAB, 0x12]),
        ("Mono10p", "01 FC 5F 95 AA", [0x00, 0xFF, 0x55, 0xAA]),
        ("Mono12p", "BC 3A 12", [0xAB, 0x12]),
        ("Mono10Packed", "AB 32 12", [0xAB, 0x12]),
        ("Mono12Packed", "AB 3C 12", [0xAB, 0x12]),
    ],
)
def test_mono_formats(name, payload, top_bytes):
    frame = message(bytes.fromhex(payload), shape=[1, len(top_bytes)], pixel_format=name)
    assert levels(frame).ravel().tolist() == top_bytes


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 13])
def test_packed_rows_run_on_unless_a_stride_is_stated(bits, width):
    values = np.random.default_rng(width).integers(0, 1 << bits, (7, width))
    header = {"shape": [7, width], "pixel_format": f"Mono{bits}p"}
    padded = b"".join(packed(row, bits).ljust(24, b"\xff") for row in values)
    for frame in (message(packed(values, bits), **header), message(padded, row_bytes=24, **header)):
        assert np.array_equal(frame.pixels[:, :, 0], values >> bits - 8)


@pytest.mark.parametrize(
    ("name", "payload", "red", "blue"),
    [
        ("RGB8", [1, 9, 5, 2, 9, 6], [1, 2], [5, 6]),
        ("BGR8", [5, 9, 1, 6, 9, 2], [1, 2], [5, 6]),
        ("RGB8_Planar", [1, 2, 9, 9, 5, 6], [1, 2], [5, 6]),
        ("BiColorRGBG8", [10, 9, 50, 9, 30, 9, 70, 9], [10, 20, 30, 30], [50, 50, 60, 70]),
        ("BiColorBGRG8", [10, 9, 50, 9, 30, 9, 70, 9], [50, 50, 60, 70], [10, 20, 30, 30]),
    ],
)
def test_colour_formats(name, payload, red, blue):
    frame = message(payload, shape=[1, len(red)], pixel_format=name)
    planes = dict(zip(frame.channels, frame.pixels[0].T.tolist(), strict=True))
    assert planes == {"red": red, "green": [9] * len(red), "blue": blue}


@pytest.mark.parametrize("name", PIXEL_FORMATS)
def test_a_frame_of_no_lines_is_harmless(name):
    assert message(shape=[0, 12], pixel_format=name).pixels.shape[:2] == (0, 12)


def test_padding_and_unfilled_lines_are_left_out():
    buffer = np.arange(64 * 96, dtype="<u2").reshape(64, 96)
    frame = message(buffer.data, shape=[64, 80], type="uint16", row_bytes=192, valid_lines=20)
    assert np.array_equal(frame.pixels[:, :, 0], buffer[:20, :80])


def test_array_1_0_as_real_senders_write_it():
    big = message(b"\x12\x34", htype="array-1.0", shape=[1, 1], type="uint16", endianess="big")
    old = message(bytes(6), htype=["array-1.0"], shape=[3, 2], type="uint8", frame=5, encoding="")
    assert big.pixels.item() == 0x1234
    assert (old.pixels.shape, old.counter) == ((2, 3, 1), 5)


def test_imagezmq_colour_is_in_opencv_order():
    image = np.full((16, 16, 3), (200, 100, 20), np.uint8)
    dialect = Dialect("imagezmq")
    raw = message(image.data, dialect, msg="cam", dtype="uint8", shape=[16, 16, 3])
    jpeg = message(cv2.imencode(".jpg", image)[1], dialect, msg="cam")
    for frame in (raw, jpeg):
        assert abs(int(frame.pixels[0, 0, frame.channels.index("blue")]) - 200) < 4


GOOD = {"shape": [2, 4], "type": "uint8"}


@pytest.mark.parametrize(
    ("change", "reason", "cause"),
    [
        ({"shape": [3, 4]}, "size", "promises 12 bytes, and 8 came"),
        ({"shape": [2**62, 4]}, "size", "promises"),
        ({"shape": [8]}, "header", "shape"),
        ({"shape": [2, 0]}, "header", "shape"),
        ({"shape": [1, 2, 4]}, "header", "shape"),
        ({"shape": [0, 40_000]}, "too_large", "limit is 32768"),
        ({"type": "float32"}, "header", "float32"),
        ({"type": None}, "header", "neither"),
        ({"line": -1}, "header", "line"),
        ({"line": 2**63}, "header", "line"),
        ({"line": 1.5}, "header", "line"),
        ({"bits": 17}, "header", "bits"),
        ({"direction": 0}, "header", "direction"),
        ({"position_mm": [1e308, -1e308]}, "header", "position_mm"),
        ({"channels": ["red", "blue"]}, "channels", "1 channels"),
        ({"shape": [2, 2, 2], "channels": ["red", "red"]}, "channels", "red, red"),
        ({"pixel_format": "BayerRG8"}, "header", "BayerRG8"),
        ({"row_bytes": 3}, "size", "a row takes 4"),
        ({"valid_lines": 3}, "header", "valid_lines"),
        ({"encoding": "lz4"}, "header", "lz4"),
        ({"piece": "x" * 5000}, "header", "piece"),
        ({"extra": "x" * 300_000}, "too_large", "header"),
    ],
)
def test_a_malformed_frame_is_refused_with_its_cause(change, reason, cause):
    with pytest.raises(FrameError, match=cause) as caught:
        message(bytes(8), **GOOD | change)
    assert caught.value.reason == reason


@pytest.mark.parametrize("protocol", ["linescan", "imagezmq"])
def test_any_message_is_decoded_or_refused(protocol):
    rng, decoded = np.random.default_rng(0), 0
    for _ in range(4000):
        header = {"shape": rng.integers(0, 4, rng.integers(2, 4)).tolist()}
        header["type"] = header["dtype"] = rng.choice(["uint8", "uint16"])
        for key in ("row_bytes", "valid_lines"):
            header[key] = int(rng.integers(0, 7)) if rng.random() < 0.3 else None
        if rng.random() < 0.6:
            header["pixel_format"] = rng.choice(list(PIXEL_FORMATS))
        text = bytearray(json.dumps(header).encode())
        if rng.random() < 0.2:
            text[rng.integers(len(text))] = rng.integers(256)
        parts = [bytes(text), rng.bytes(rng.integers(0, 13)), b""][: rng.choice([1, 2, 2, 2, 3])]
        try:
            frame = decode(parts, Dialect(protocol))
        except FrameError:
            continue
        decoded += 1
        assert frame.pixels.shape[2] == len(frame.channels)
    assert decoded > 20


def test_deep_nesting_is_refused():
    with pytest.raises(FrameError):
        decode([b'{"x": ' + b"[" * 100_000, b""], Dialect())
