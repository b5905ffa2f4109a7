"""What the user's tables of rolls, mileposts, joints and defect codes hold."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.rolls import Roll
from linescan.core.route import Mileposts, Route


class Joints(NamedTuple):
    """By track and side, where None is any: the chainages between which a joint may be found."""

    zones: Mapping[tuple[str | None, str | None], tuple[tuple[float, float], ...]]  # None overlap.

    def has(self, track: str | None, side: str | None, chainage_m: float) -> bool:
        for key in {(track, side), (track, None), (None, side), (None, None)}:
            zones = self.zones.get(key, ())
            index = bisect_left(zones, chainage_m, key=lambda zone: zone[1])
            if index < len(zones) and zones[index][0] <= chainage_m:
                return True
        return False


@dataclass(frozen=True)
class Tables:
    rolls: tuple[Roll, ...] = ()
    # By piece. None is for any other.
    mileposts: Mapping[str | None, Mileposts] = field(default_factory=dict)
    codes: Mapping[str, str] = field(default_factory=dict)  # By class.
    joints: Joints | None = None

    def with_mileposts(self, route: Route, piece: str | None) -> Route:
        known = self.mileposts.get(piece) or self.mileposts.get(None)
        return replace(route, mileposts=known) if known and not route.mileposts else route
