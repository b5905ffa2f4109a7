import os
import pty
import threading
from pathlib import Path
from xml.etree import ElementTree

import cv2
import msgspec
import numpy as np
import pytest
from typer import Typer

from linescan.acquire.recording.format import Entry, RecordingInfo, RecordingWriter
from linescan.acquire.transport.receiver import Message
from linescan.acquire.transport.sender import Sender
from linescan.acquire.wire.framing import Framing
from linescan.acquire.wire.messages import Dialect
from linescan.calibration import live
from linescan.cli.calibrate import CalibrateCommand, calibrate
from linescan.core.errors import InputError
from linescan.core.progress import Progress
from linescan.files.calibration import load_calibration
from tests.calibration.camera import FlawedCamera, card

LAG = 1.6
ALL_FILES = ["--dark", "dark.png", "--flat", "flat.png", "--texture", "texture.png"]


def run(*arguments, out="camera.json"):
    app = Typer()
    app.command(cls=CalibrateCommand)(calibrate)
    app([*arguments, "--out", out], standalone_mode=False)
    return load_calibration(Path(out))


def save(name, pixels):
    red, blue = pixels[:, :, 0], pixels[:, :, 1]
    cv2.imwrite(name, np.dstack([blue, 0 * red, red]))


@pytest.fixture
def seen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    camera = FlawedCamera(LAG)
    camera.gain[33, 0] = 0
    scenes = {"dark": card(512, 0), "flat": card(512), "texture": card(512, contrast=0.15)}
    pixels = {step: camera.see(scene) for step, scene in scenes.items()}
    for step in pixels:
        save(f"{step}.png", pixels[step])
    return pixels


def same(one, other):
    return (one.blue_lag_lines, one.channels["red"]) == (
        other.blue_lag_lines,
        other.channels["red"],
    )


def test_it_writes_the_file_a_plot_and_a_summary(seen, capsys):
    calibration = run(*ALL_FILES, out="new/<a&b>.json")
    assert list(calibration.channels) == ["red", "blue", "grey"]
    assert calibration.blue_lag_lines == pytest.approx(LAG, abs=0.03)
    printed = capsys.readouterr().out
    assert calibration.id in printed and "dead columns 33" in printed and "after red" in printed
    words = "".join(ElementTree.parse("new/<a&b>.svg").getroot().itertext())
    assert "<a&b>.json" in words and "dead columns 33" in words


def test_without_a_texture_the_offset_is_0_and_it_says_so(seen, capsys):
    calibration, printed = run(*ALL_FILES[:4]), capsys.readouterr().out
    assert calibration.blue_lag_lines == 0
    assert calibration.id in printed and "no texture was given" in printed


def test_several_files_folders_and_12_bits_give_the_same(seen):
    Path("darks").mkdir()
    for step, name in (("dark", "darks/{}.TIF"), ("flat", "flat é{}.png")):
        for index, part in enumerate(np.split(seen[step].astype(np.uint16) * 16 + 9, 2)):
            save(name.format(index), part)
    arguments = ["--flat", "flat é0.png", "flat é1.png", "--dark", "darks"]
    assert run(*arguments, "--bits", "12") == run(*ALL_FILES[:4])
    with pytest.raises(InputError, match=r"too dark.*--bits"):
        run(*arguments)


def test_a_recording_made_backwards_gives_the_same(seen):
    writer, framing = (
        RecordingWriter(Path("run.mcap"), RecordingInfo("a", None, msgspec.Raw(b"{}"))),
        Framing("s"),
    )
    for part in np.split(seen["texture"][::-1], 4):
        message = Message(framing.frame(part, direction=-1), Dialect(), 0)
        writer.write(Entry(message, message.decode(), resume=Progress("s", 0, 0, 0)))
    writer.close()
    assert same(run(*ALL_FILES[:4], "--texture", "run.mcap"), run(*ALL_FILES))


@pytest.mark.parametrize(
    ("arguments", "out", "cause"),
    [
        (ALL_FILES[:2], "camera.json", "give --dark and --flat"),
        (["--dark", "absent.png", "--flat", "flat.png"], "camera.json", "cannot read absent.png"),
        ([*ALL_FILES[:4], "narrow.png"], "camera.json", "mixes.*narrow.png 50 px wide"),
        (ALL_FILES, "flat.png", "give a file name such as"),
        (ALL_FILES, "flat.png/camera.json", "cannot write"),
        (["--live", "ipc://camera", "--channels", "rot"], "camera.json", "--channels is rot"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(seen, arguments, out, cause):
    save("narrow.png", seen["flat"][:, :50])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=cause):
        run(*arguments, out=out)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("lines", ["512", "4096"])
def test_live_steps_stop_at_their_length_or_at_an_end_message(seen, capsys, lines):
    with Sender("ipc://camera") as sender:
        for pixels in seen.values():
            for part in np.split(pixels, 2):
                sender.send(part)
            sender.end()
        calibration = run("--live", "ipc://camera", "--wait", "0", "--lines", lines)
        sender.close()
    assert "cover the lens" in capsys.readouterr().err
    assert same(calibration, run(*ALL_FILES))


def test_live_takes_only_what_comes_after_enter(seen, monkeypatch):
    keyboard, terminal = pty.openpty()
    done = threading.Event()

    def user():
        with Sender("ipc://camera") as sender:
            # Far more than the queues hold, so the lens has been covered for a good while.
            for scene in ["flat"] * 10 + ["dark"] * 300:
                sender.send(seen[scene][:64])
        os.write(keyboard, b"\n")
        with Sender("ipc://camera", drop=True, timeout=0.1) as sender:
            while not done.is_set():
                sender.send(seen["dark"][:64])

    thread = threading.Thread(target=user)
    with os.fdopen(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        thread.start()
        try:
            calibration = run("--live", "ipc://camera", "--lines", "512", *ALL_FILES[2:])
        finally:
            done.set()
            thread.join()
            os.close(keyboard)
    assert max(calibration.channels["red"].dark) < 16


def test_a_silent_camera_is_named(seen, monkeypatch):
    monkeypatch.setattr(live, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(InputError, match="no dark frame came to ipc://camera"):
        run("--live", "ipc://camera", "--wait", "0")
