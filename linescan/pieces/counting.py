"""Whether a defect counts. Verdicts, counts, maps, exports and comparisons all ask here.

It counts for every piece that it touches: see `stretches.stretch_of`.
"""

from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from linescan.core.events import Defect


def is_defect(defect: Defect) -> bool:
    """Not a part of another, not rejected, and no nuisance unless a review gave it a class."""
    if defect.state == "merged" or (defect.review and defect.review.decision == "rejected"):
        return False
    return not defect.nuisance or defect.final_label != defect.label


def counts(defect: Defect) -> bool:
    """Of the sightings of one defect on a piece, one counts."""
    return is_defect(defect) and (defect.same_as is None or defect.stands_in)


def with_stand_ins(later: Iterable[Defect], first: Container[str]) -> Iterator[Defect]:
    """Let a later sighting count wherever the first is not among those on its piece."""
    replaced = set()
    for defect in sorted(later, key=lambda each: bool(each.also_on)):  # Those on one piece first.
        yield replace(
            defect, stands_in=defect.same_as not in first and defect.same_as not in replaced
        )
        replaced.add(defect.same_as)
