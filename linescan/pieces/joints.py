"""Check a rail joint against the table of known ones. A clean break looks just like a joint."""

from msgspec.structs import replace

from linescan.core.events import Defect, Event
from linescan.core.shapes import JOINT
from linescan.core.tables import Joints


def checked[Kind: Event](event: Kind, joints: Joints | None) -> Kind:
    """Take an event that has been placed. One whose place is not known is not listed."""
    if joints is None or not isinstance(event, Defect):
        return event
    if not (event.unlisted_joint or (event.nuisance and event.label == JOINT)):
        return event
    if event.chainage_m is not None and joints.has(event.track, event.side, event.chainage_m):
        return replace(event, label=JOINT, nuisance=True, unlisted_joint=False)
    return replace(event, label="break", nuisance=False, unlisted_joint=True)
