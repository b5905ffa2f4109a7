"""What a camera is doing, and why. The console, the alarm and the metrics all show this value."""

from typing import Literal, NamedTuple, get_args

from linescan.core.events import GapReason

IdleReason = Literal["starting", "at_rest", "between_pieces", "nothing_in_view"]
BlindReason = Literal[GapReason, "no_frames", "rejected", "silent", "stalled"]
Activity = Literal["inspecting", "idle", "blind"]
StateReason = Literal["", IdleReason, BlindReason]

_SENTENCES: dict[StateReason, str] = {
    "": "",
    "starting": "waiting for frames",
    "at_rest": "at rest",
    "between_pieces": "between pieces",
    "nothing_in_view": "nothing in view",
    "lost": "lines are being lost",
    "unpaired": "a colour channel is missing",
    "engine": "the backend is failing",
    "no_surface": "no surface is in view",
    "dark": "the picture is dark",
    "saturated": "the picture is saturated",
    "frozen": "the picture is frozen",
    "repeated": "the same lines come again",
    "covered": "the picture holds only noise, as under a cover",
    "defocused": "the picture is out of focus",
    "dead_tap": "part of the sensor is dead or stuck",
    "narrowed": "the picture has become narrower within a piece",
    "glare": "glare hides part of the width",
    "flicker": "the light flickers",
    "monochrome": "the picture is monochrome, and the model needs red and blue",
    "overspeed": "the surface is too fast for the camera",
    "no_frames": "no frames come, and the sender does not say that it is at rest",
    "rejected": "its messages are rejected",
    "silent": "nothing comes from the camera",
    "stalled": "its thread is stuck",
}


class CameraState(NamedTuple):
    reason: StateReason

    @property
    def activity(self) -> Activity:
        if not self.reason:
            return "inspecting"
        return "idle" if self.reason in get_args(IdleReason) else "blind"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self.reason]
