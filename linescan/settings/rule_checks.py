"""Refuse a rule that cannot fire, since it would pass the pieces that it was written to hold."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from linescan.core.camera import Camera
from linescan.core.errors import SettingsError
from linescan.core.geometry import Span
from linescan.core.rules import Rule
from linescan.core.spec import ModelSpec
from linescan.settings.schema import Settings


class View(NamedTuple):
    """One camera, as one recipe has it."""

    spec: ModelSpec
    camera: Camera


def check_rules(settings: Settings, views: Mapping[str, Sequence[View]]) -> None:
    """`views` is by recipe. A rule serves several cameras, and one that can break it is enough."""
    heirs = [name for name, recipe in settings.recipes.items() if not recipe.rules]
    shared = [view for name in ("default", *heirs) for view in views[name]]
    for number, rule in enumerate(settings.rules, 1):
        _check(rule, _name(rule, number), shared)
    for name, recipe in settings.recipes.items():
        for number, rule in enumerate(recipe.rules or (), 1):
            _check(rule, f"{_name(rule, number)} of recipe {name}", views[name])
    for name in ("default", *heirs):
        counted = {label for view in views[name] for label in view.spec.counted_classes}
        if all(rule.classes and counted.isdisjoint(rule.classes) for rule in settings.rules):
            raise SettingsError(
                f"no rule can hold a piece of recipe {name}: "
                + no_such_class("the first", {*settings.rules[0].classes}, counted)
            )


def no_such_class(key: str, unknown: set[str], known: Iterable[str]) -> str:
    return f"{key} names the class {min(unknown)!r}; the classes are {', '.join(sorted(known))}"


def _name(rule: Rule, number: int) -> str:
    return f"rule {rule.name!r}" if rule.name else f"rule {number}"


def _check(rule: Rule, name: str, views: Sequence[View]) -> None:
    known = {label for view in views for label in view.spec.event_classes}
    if unknown := {*rule.classes} - known:
        raise SettingsError(no_such_class(name, unknown, known))
    counted = {label for view in views for label in view.spec.counted_classes}
    if harmless := {*rule.classes} - counted:
        raise SettingsError(
            f"{name} names the class {min(harmless)!r}, which is a nuisance and never counted"
        )
    finders = (
        camera
        for spec, camera in views
        if not rule.classes or {*rule.classes} & {*spec.counted_classes}
    )
    if not any(_may_see(camera, rule) for camera in finders):
        raise SettingsError(f"{name} has an across_mm that no camera sees; check offset_mm")


def _may_see(camera: Camera, rule: Rule) -> bool:
    """Before its first frame, only a calibration tells how wide a camera is."""
    columns = Span(0, camera.calibration.width if camera.calibration else sys.maxsize)
    zone, seen = rule.across_mm, camera.across_mm(columns)
    return not zone or not seen or (seen[0] < zone[1] and zone[0] < seen[1])
