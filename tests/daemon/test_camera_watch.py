import pytest

from linescan.core.errors import FrameError, MonochromeError
from linescan.core.frame import Control
from linescan.core.geometry import Span
from linescan.daemon.camera_watch import CameraWatch
from linescan.pipeline.report import Accounted

CONTROLS = {
    "end": Control("end"),
    "still": Control("heartbeat", moving=False),
    "moving": Control("heartbeat", moving=True),
    "beat": Control("heartbeat"),
}


def state_after(story):
    """A number is so many seconds, and an outcome is a frame of 100 lines that ended so."""
    now = [0.0]
    watch = CameraWatch(lambda: now[0], 10, lambda: "stall" in story)
    for word in story.split():
        if word.isdigit():
            now[0] += int(word)
        elif word in CONTROLS:
            watch.add_control(CONTROLS[word])
        elif word == "junk":
            watch.add_rejected(FrameError("header", word))
        elif word == "grey":
            watch.add_rejected(MonochromeError(word))
        elif word == "red":
            watch.add_frame(is_whole=False)
        elif word != "stall":
            watch.add_lines([Accounted(Span(0, 100), word, None, None)])
            watch.add_frame(is_whole=True)
    return f"{watch.state().activity} {watch.state().reason}".strip()


@pytest.mark.parametrize(
    ("story", "state"),
    [
        ("9", "idle starting"),
        ("11", "blind silent"),
        ("inspected 9", "inspecting"),
        ("inspected 11", "blind silent"),
        ("inspected 6 beat 6 beat", "blind no_frames"),
        ("inspected 6 moving 6 moving", "blind no_frames"),
        ("inspected 6 still 6 still", "idle at_rest"),
        ("inspected 6 still 6 beat 6 beat", "blind no_frames"),
        ("inspected 6 still 11", "blind silent"),
        ("inspected 6 still 1 moving", "idle starting"),
        ("inspected 6 junk 6 junk", "blind rejected"),
        ("grey 6 grey junk 6 grey", "blind monochrome"),
        ("grey 11 junk", "blind rejected"),
        ("red 6 red 6 red", "blind unpaired"),
        ("inspected end 1000", "idle between_pieces"),
        ("inspected end 1000 beat 1000", "idle between_pieces"),
        ("inspected end 1000 moving 11 moving", "blind no_frames"),
        ("inspected end 1000 junk 11 junk", "blind rejected"),
        ("inspected end 1000 inspected", "inspecting"),
        ("inspected resting", "idle at_rest"),
        ("inspected end empty", "idle nothing_in_view"),
        ("inspected lost 3", "inspecting"),
        ("inspected dark 1", "inspecting"),
        ("inspected dark 1 dark 1 dark", "blind dark"),
        ("inspected dark 3 still dark", "blind dark"),
        ("dark 3 dark inspected", "inspecting"),
        ("lost inspected " * 11, "blind lost"),
        ("lost inspected " * 11 + "3", "inspecting"),
        ("inspected stall", "blind stalled"),
    ],
)
def test_the_state_follows_from_what_came_and_when(story, state):
    assert state_after(story) == state
