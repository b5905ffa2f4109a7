"""Hold notices of pieces until their lines come, and cut the stream exactly there."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.pipeline.stitch.stitcher import Lines, Missing

MAX_WAITING = 256


class Notices:
    def __init__(self) -> None:
        self._waiting: deque[Notice] = deque(maxlen=MAX_WAITING)

    def add(self, notice: Notice) -> None:
        self._waiting.append(notice)

    def due(self, stream: str, line: int) -> list[Notice]:
        if not self._waiting:
            return []
        due = [notice for notice in self._of(stream) if (notice.line or 0) <= line]
        for notice in due:
            self._waiting.remove(notice)
        return sorted(due, key=lambda notice: notice.line or 0)

    def split(self, item: Lines | Missing) -> Iterator[Lines | Missing]:
        start, stop = item.span
        lines = {notice.line or 0 for notice in self._of(item.origin.stream)}
        if cuts := sorted(line for line in lines if start < line < stop):
            yield from (
                _part(item, span) for span in map(Span, [start, *cuts], [*cuts, stop], strict=True)
            )
        else:
            yield item

    def _of(self, stream: str) -> list[Notice]:
        return [notice for notice in self._waiting if notice.stream in (None, stream)]


def _part(item: Lines | Missing, span: Span) -> Lines | Missing:
    if isinstance(item, Missing):
        return replace(item, span=span)
    rows = Span(span.start - item.span.start, span.stop - item.span.start)
    planes = [plane[rows.slice] for plane in item.planes]
    position = item.position_mm and rows.share_of(item.position_mm, item.span.length)
    return replace(item, span=span, planes=planes, position_mm=position)
