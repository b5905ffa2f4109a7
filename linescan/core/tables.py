"""What the user's tables of rolls, mileposts and defect codes hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from linescan.core.rolls import Roll
from linescan.core.route import Mileposts, Route


@dataclass(frozen=True)
class Tables:
    rolls: tuple[Roll, ...] = ()
    # By piece. None is for any other.
    mileposts: Mapping[str | None, Mileposts] = field(default_factory=dict)
    codes: Mapping[str, str] = field(default_factory=dict)  # By class.

    def with_mileposts(self, route: Route, piece: str | None) -> Route:
        known = self.mileposts.get(piece) or self.mileposts.get(None)
        return replace(route, mileposts=known) if known and not route.mileposts else route
