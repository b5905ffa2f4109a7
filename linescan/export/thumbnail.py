"""A stored picture made fit to look at: enlarged or shrunk, with the defect's corners marked."""

from typing import Literal

import cv2
import numpy as np

from linescan.core.errors import DamagedRecordError
from linescan.core.events import Defect
from linescan.export.pictures import box_in_picture

Light = Literal["red", "blue"]

_MARK = (0, 230, 255)
_PLANES: dict[Light, int] = {"blue": 0, "red": 2}


def is_in_colour(png: bytes) -> bool:
    return png[25] == 2  # The header's colour type.


def thumbnail(png: bytes, defect: Defect, side: int, light: Light | None = None) -> bytes:
    """A JPEG whose longer side is `side` pixels. `light` shows one channel alone."""
    picture = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)
    if picture is None:
        raise DamagedRecordError(f"the picture of defect {defect.id} is damaged")
    if light and picture.ndim == 3:
        picture = picture[:, :, _PLANES[light]]
    lines, columns = box_in_picture(defect, *picture.shape[:2])
    zoom = side / max(picture.shape[:2])
    size = [max(1, round(length * zoom)) for length in picture.shape[1::-1]]
    shown = cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA)
    if shown.ndim == 2:
        shown = cv2.cvtColor(shown, cv2.COLOR_GRAY2BGR)
    # Corners alone, and a little way out, so that they hide nothing.
    arm = max(4, side // 28)
    for y, down in ((round(lines.start * zoom) - 3, 1), (round(lines.stop * zoom) + 2, -1)):
        for x, right in (
            (round(columns.start * zoom) - 3, 1),
            (round(columns.stop * zoom) + 2, -1),
        ):
            corner = np.array([(x + right * arm, y), (x, y), (x, y + down * arm)])
            cv2.polylines(shown, [corner], False, _MARK, 1 + side // 256)
    return cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
