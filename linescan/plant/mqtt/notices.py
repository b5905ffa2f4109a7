"""Take notices of pieces from a topic. MQTT may bring one twice, or bring an old one again."""

from collections import deque
from collections.abc import Callable

import msgspec

from linescan.core.errors import LinescanError
from linescan.core.notice import Notice

REPEAT_SECONDS = 60.0
REMEMBERED = 1024
MAX_ERROR_LENGTH = 300

Notify = Callable[[Notice], list[str]]
RESULTS = ("accepted", "ignored", "refused")


class Answer(msgspec.Struct, omit_defaults=True):
    result: str
    id: str | int | None = None
    cameras: list[str] | None = None
    reason: str | None = None


class NoticeFilter:
    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._ids: deque[str | int] = deque(maxlen=REMEMBERED)
        self._recent: deque[tuple[float, Notice]] = deque(maxlen=64)

    def take(self, payload: bytes, retained: bool, now: float) -> Answer:
        own_id = None
        try:
            fields = msgspec.json.decode(payload, type=dict[str, object])
            own_id = _id_in(fields)
            notice = msgspec.convert(fields, Notice)
            if retained:
                return Answer("ignored", own_id, reason="it is retained, and may be of any age")
            if self._is_repeat(notice, now) if own_id is None else own_id in self._ids:
                return Answer("ignored", own_id, reason="it repeats one that was accepted")
            cameras = self._notify(notice)
        except (msgspec.DecodeError, ValueError, RecursionError, LinescanError) as error:
            return Answer("refused", own_id, reason=str(error)[:MAX_ERROR_LENGTH])
        self._recent.append((now, notice))
        if own_id is not None:
            self._ids.append(own_id)
        return Answer("accepted", own_id, cameras)

    def _is_repeat(self, notice: Notice, now: float) -> bool:
        """With no id, only the text can show it. Many coils end with the same words, though."""
        begins = notice.is_boundary and notice.piece is not None
        for index, (taken_at, earlier) in reversed(list(enumerate(self._recent))):
            if earlier == notice and now - taken_at <= REPEAT_SECONDS:
                self._recent[index] = now, notice  # Some senders say it again every second.
                return True
            is_between = earlier.camera == notice.camera or None in (earlier.camera, notice.camera)
            if is_between and (not begins or earlier.piece is None):
                break
        return False


def _id_in(fields: dict[str, object]) -> str | int | None:
    own_id = fields.pop("id", None)
    if own_id is None or (isinstance(own_id, str | int) and len(str(own_id)) <= 100):
        return own_id
    raise ValueError("id must be a whole number, or a string of up to 100 characters")
