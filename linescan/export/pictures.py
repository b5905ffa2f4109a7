"""Pictures for people: a defect as PNG, and a strip with its events drawn on."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from linescan.core.events import Defect, Event, Gap, Surface
from linescan.core.frame import Bytes, Channel
from linescan.core.geometry import Box, Span
from linescan.pipeline.segment import MAX_PICTURE_WIDTH, PICTURE_MARGIN

_DEFECT, _GAP, _EDGE = (0, 230, 255), (255, 200, 0), (255, 255, 255)  # No red beside green.


def to_png(planes: Sequence[Bytes] | Bytes, channels: Sequence[Channel]) -> bytes:
    return cv2.imencode(".png", visible(planes, channels))[1].tobytes()


def box_in_picture(defect: Defect, lines: int, width: int) -> Box:
    """Where a defect lies in its stored picture, which shows only part of a large one."""
    excess = max(0, defect.columns.length + 2 * PICTURE_MARGIN - MAX_PICTURE_WIDTH) // 2
    left = min(defect.columns.start, PICTURE_MARGIN - excess)
    return Box(
        Span(PICTURE_MARGIN, PICTURE_MARGIN + defect.lines.length).clipped(0, lines),
        Span(left, left + defect.columns.length).clipped(0, width),
    )


def visible(planes: Sequence[Bytes] | Bytes, channels: Sequence[Channel]) -> Bytes:
    """Grey, or colour in OpenCV's order. A missing colour is made up so that even light is grey."""
    if len(planes) == 1:
        return planes[0]
    named = dict(zip(channels, planes, strict=True))
    filler = np.minimum(planes[0], planes[1])
    order: tuple[Channel, ...] = ("blue", "green", "red")
    return np.asarray(cv2.merge([named.get(colour, filler) for colour in order]), np.uint8)


def with_events(picture: Bytes, events: Iterable[Event], first_line: int = 0) -> Bytes:
    """Box and name each defect, cross out each gap, and mark the surface's edges."""
    canvas = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if picture.ndim == 2 else picture.copy()
    for event in events:
        top, bottom = (line - first_line for line in event.lines)
        if isinstance(event, Defect) and event.state != "merged":
            left, right = event.columns
            last = min(right + 1, canvas.shape[1] - 1), min(bottom + 1, len(canvas) - 1)
            if top < len(canvas) and bottom > 0:
                cv2.rectangle(canvas, (max(left - 2, 0), max(top - 2, 0)), last, _DEFECT)
                _write(canvas, f"{event.label} {event.score:.2f}", left, top - 6, _DEFECT)
        elif isinstance(event, Gap):
            right = canvas.shape[1] - 1
            cv2.rectangle(canvas, (0, top), (right, bottom - 1), _GAP)
            cv2.line(canvas, (0, top), (right, bottom - 1), _GAP)
            _write(canvas, event.reason, 4, top + 12, _GAP)
        elif isinstance(event, Surface):
            for lines, (left, right) in event.inspected:
                top, bottom = (max(0, line - first_line) for line in lines)
                canvas[top:bottom:4, left : left + 1] = canvas[top:bottom:4, right - 1 : right] = (
                    _EDGE
                )
    return np.asarray(canvas, np.uint8)


def _write(
    canvas: cv2.typing.MatLike, text: str, left: int, baseline: int, colour: tuple[int, ...]
) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.4
    (width, height), _ = cv2.getTextSize(text, font, size, 1)
    corner = max(0, min(left, canvas.shape[1] - width)), max(baseline, height + 2)
    cv2.putText(canvas, text, corner, font, size, colour, 1, cv2.LINE_AA)
