"""Decide which groups of cells are defects, and when to tell of them.

A defect is told once, when it closes. A long one is also told while open, at rows of a fixed
grid, so that its revisions are the same however the lines arrived.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from linescan.core.events import Agreement, Decide, Detector, State
from linescan.core.geometry import Span
from linescan.core.spec import ModelSpec
from linescan.pipeline.detect.cells import Cells, Mask
from linescan.pipeline.detect.joiner import Groups, Joiner, Shapes

ANNOUNCE_LINES = 2048
# An open defect is told again when it has doubled, or grown by this many grid steps.
MAX_SILENT_STEPS = 16


@dataclass(frozen=True, slots=True)
class Finding:
    """One revision of a defect."""

    name: int  # The number of its first cell.
    rows: Span  # Of cells.
    columns: Span  # Of sensor pixels: its cells, as far as they are surface.
    label: str
    score: float
    detectors: tuple[Detector, ...]
    state: State
    revision: int = 0
    merged_into: int | None = None
    cnn_class: str | None = None


class Findings:
    def __init__(self, spec: ModelSpec, decide: Decide, cells_per_row: int) -> None:
        self._spec, self._decide, self._width = spec, decide, cells_per_row
        self._step = max(4, ANNOUNCE_LINES // spec.cell)
        self._raising = "cnn" if decide == "both" else decide
        self._joiners: dict[str, Joiner] = {
            name: Joiner(cells_per_row, len(spec.defect_classes))
            for name in ("cnn", "threshold", self._raising)
        }
        self._told: dict[int, list[Finding]] = {}  # By the name of the group that they are now in.
        self.agreement: Counter[Agreement] = Counter()

    @property
    def open_names(self) -> list[int]:
        """The names of the groups that are still open, whether told of or not."""
        return list(map(int, self._joiners[self._raising].open.first))

    def push(self, cells: Cells, shapes: Shapes | None) -> Iterator[Finding]:
        """Whatever the shape detector saw is a defect, whoever else may raise one."""
        start = cells.rows.start
        while start < cells.rows.stop:
            stop = min(cells.rows.stop, (start // self._step + 1) * self._step)
            part = cells.part(Span(start, stop))
            flags = {"cnn": part.cnn, "threshold": part.threshold}
            rows = slice(start - cells.rows.start, stop - cells.rows.start)
            voids = shapes and Shapes(shapes.ranks[rows], shapes.columns[rows])
            closed = {
                name: joiner.push(
                    part,
                    flags[name] if name in flags else part.cnn | part.threshold,
                    voids if name == self._raising else None,
                )
                for name, joiner in self._joiners.items()
            }
            self._follow_merges()
            yield from self._close(closed)
            if stop % self._step == 0:
                yield from self._announce()
            start = stop

    def finish(self) -> Iterator[Finding]:
        yield from self._close({name: joiner.finish() for name, joiner in self._joiners.items()})

    def _follow_merges(self) -> None:
        if self._told:
            for before, now in self._joiners[self._raising].renamed.T.tolist():
                if before != now and before in self._told:
                    self._told.setdefault(now, []).extend(self._told.pop(before))

    def _close(self, closed: dict[str, Groups]) -> Iterator[Finding]:
        if len(closed["cnn"]):
            agreed = closed["cnn"].seen_by_threshold[self._seen_by_cnn(closed["cnn"])]
            self.agreement.update({"both": int(agreed.sum()), "cnn_only": int((~agreed).sum())})
        alone = closed["threshold"].seen_by_threshold & ~self._seen_by_cnn(closed["threshold"])
        self.agreement["threshold_only"] += int(alone.sum())
        for finding in self._defects_among(closed[self._raising], "closed"):
            yield from self._tell(finding)

    def _announce(self) -> Iterator[Finding]:
        for finding in self._defects_among(self._joiners[self._raising].open, "open"):
            told = self._told.get(finding.name, [])
            due = self._step
            if [item.name for item in told] == [finding.name]:
                known = told[0].rows.length
                due = known + min(known, MAX_SILENT_STEPS * self._step)
            if finding.rows.length >= due:
                yield from self._tell(finding)

    def _tell(self, finding: Finding) -> Iterator[Finding]:
        told = {item.name: item for item in self._told.pop(finding.name, [])}
        if earlier := told.pop(finding.name, None):
            finding = replace(finding, revision=earlier.revision + 1)
        if finding.state == "open":
            self._told[finding.name] = [finding]
        yield finding
        for _, item in sorted(told.items()):
            revision = item.revision + 1
            yield replace(item, state="merged", revision=revision, merged_into=finding.name)

    def _seen_by_cnn(self, groups: Groups) -> Mask:
        return groups.peak >= (self._spec.threshold if self._spec.clean else 1e-9)

    def _defects_among(self, groups: Groups, state: State) -> Iterator[Finding]:
        if not len(groups):
            return
        cnn, threshold = self._seen_by_cnn(groups), groups.seen_by_threshold
        policies = {
            "cnn": cnn,
            "threshold": threshold,
            "either": cnn | threshold,
            "both": cnn & threshold,
        }
        names, extent, peaks = groups.first, groups.extent, groups.peak
        order = np.lexsort((names, extent[0]))  # The order in which they close.
        for index in order[(policies[self._decide] | groups.seen_by_shape)[order]]:
            name, (bottom, left, right) = int(names[index]), extent[:, index].tolist()
            shape = groups.shape_label(index)
            label = self._spec.defect_classes[groups.votes[:, index].argmax()]
            seen: dict[Detector, bool] = {
                "cnn": cnn[index],
                "threshold": threshold[index],
                "shape": shape is not None,
            }
            yield Finding(
                name,
                Span(name // self._width, bottom + 1),
                Span(left, right),
                shape or label,
                1.0 if shape else float(peaks[index]),
                tuple(detector for detector in seen if seen[detector]),
                state,
                cnn_class=label if shape and cnn[index] else None,
            )
