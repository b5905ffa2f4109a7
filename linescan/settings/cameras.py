"""Turn a camera's settings into the things that inspect for it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from linescan.acquire.transport.receiver import Link, Pattern
from linescan.acquire.transport.sockets import Role
from linescan.acquire.wire.messages import Dialect
from linescan.core.camera import Camera
from linescan.core.errors import InputError, ModelError, SettingsError
from linescan.core.spec import ModelSpec
from linescan.files.calibration import load_calibration
from linescan.inference.engine import EngineOptions
from linescan.inference.model import Model, load_model
from linescan.inference.scorer import Scorer
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.tiles.flat_field import check_fit
from linescan.settings.rule_checks import View, check_rules, no_such_class
from linescan.settings.schema import CameraSettings, RecipeSettings, Settings


class RecipeConfig(NamedTuple):
    model: Model
    camera: Camera
    pieces: tuple[str, ...] = ()  # Patterns.


@dataclass(frozen=True)
class CameraConfig:
    settings: CameraSettings
    recipes: dict[str, RecipeConfig]
    links: list[Link]
    shadow: Model | None

    @property
    def model(self) -> Model:
        return self.recipes["default"].model

    @property
    def camera(self) -> Camera:
        return self.recipes["default"].camera

    @property
    def classes(self) -> set[str]:
        """Those that can count as defects, under any recipe."""
        return {name for each in self.recipes.values() for name in each.model.spec.counted_classes}

    def open(self, state_dir: Path, stack: ExitStack) -> list[LoadedRecipe]:
        """Warm every recipe's backend now, so that a switch between pieces costs no time."""
        options = self._options(state_dir)
        models = {recipe.model.id: recipe.model for recipe in self.recipes.values()}
        scorers = {
            key: stack.enter_context(Scorer(model, options)) for key, model in models.items()
        }
        return [
            LoadedRecipe(scorers[r.model.id], r.camera, r.pieces) for r in self.recipes.values()
        ]

    def open_shadow(self, state_dir: Path, stack: ExitStack) -> Scorer | None:
        if self.shadow is None:
            return None
        return stack.enter_context(Scorer(self.shadow, self._options(state_dir)))

    def _options(self, state_dir: Path) -> EngineOptions:
        own, cache_dir = self.settings, state_dir / "plans"
        return EngineOptions(
            own.backend, own.precision, own.threads, own.device, cache_dir, own.compile
        )


def configure_cameras(settings: Settings) -> list[CameraConfig]:
    cameras = []
    for camera in settings.cameras:
        try:
            recipes = _recipes(settings, camera)
            shadow = load_model(camera.shadow) if camera.shadow else None
            if shadow and shadow.spec.channels != recipes["default"].model.spec.channels:
                raise SettingsError("the shadow model needs other channels than the live one")
            cameras.append(CameraConfig(camera, recipes, _links(camera), shadow))
        except (ModelError, InputError, SettingsError) as error:
            raise SettingsError(f"camera {camera.name}: {error}") from error
    views = {
        name: [View(each.recipes[name].model.spec, each.recipes[name].camera) for each in cameras]
        for name in ("default", *settings.recipes)
    }
    check_rules(settings, views)
    return cameras


def _recipes(settings: Settings, own: CameraSettings) -> dict[str, RecipeConfig]:
    model = _tuned(load_model(own.model), own)
    _check_channels(own, model.spec)
    camera = Camera(
        name=own.name,
        decide=own.decide,
        mm_per_line=own.mm_per_line,
        mm_per_column=own.mm_per_column,
        offset_mm=own.offset_mm,
        along_offset_mm=own.along_offset_mm,
        mirrored=own.mirrored,
        surface=own.surface,
        calibration=load_calibration(own.calibration) if own.calibration else None,
        pictures=True,
        side=own.side,
        route=settings.route,
        rules=settings.rules,
        partners=settings.partners_of(own),
    )
    if camera.calibration:
        check_fit(camera.calibration, model.spec)
    recipes = {"default": RecipeConfig(model, camera)}
    for name, recipe in settings.recipes.items():
        other = _tuned(load_model(recipe.model) if recipe.model else model, recipe)
        if other.spec.channels != model.spec.channels:
            raise SettingsError(f"the model of recipe {name} needs other channels than its own")
        decide, rules = recipe.decide or camera.decide, recipe.rules or camera.rules
        changed = replace(camera, recipe=name, decide=decide, rules=rules)
        recipes[name] = RecipeConfig(other, changed, recipe.pieces)
    rules = tuple(rule for recipe in recipes.values() for rule in recipe.camera.rules)
    if own.mm_per_column is None and any(rule.needs_columns_in_mm for rule in rules):
        raise SettingsError("the rules speak of millimetres, so it needs mm_per_column")
    return recipes


def _tuned(model: Model, settings: CameraSettings | RecipeSettings) -> Model:
    spec = model.spec
    if settings.threshold is not None:
        join = spec.join_threshold and min(spec.join_threshold, settings.threshold)
        model = model.with_spec(threshold=settings.threshold, join_threshold=join)
    if settings.nuisance is not None:
        if unknown := {*settings.nuisance} - {*spec.event_classes}:
            raise SettingsError(no_such_class("nuisance", unknown, spec.event_classes))
        model = model.with_spec(nuisance=settings.nuisance or None)
    return model


def _links(settings: CameraSettings) -> list[Link]:
    pattern: Pattern = "pull"
    if settings.protocol == "imagezmq":  # Its publishers bind, and its requesters connect.
        pattern = "rep" if settings.bind else "sub"
    role: Role = "bind" if settings.bind else "connect"
    for endpoint in settings.endpoints.values():
        settings.access.check(role, endpoint)
    return [
        Link(
            endpoint,
            role,
            settings.socket or pattern,
            Dialect(settings.protocol, (channel,) if channel else settings.channels, settings.bits),
        )
        for channel, endpoint in settings.endpoints.items()
    ]


def _check_channels(settings: CameraSettings, spec: ModelSpec) -> None:
    apart = [channel for channel in settings.endpoints if channel]
    sent = apart or settings.channels or ()
    # One socket may carry single channels that name themselves, and grey can be made of colour.
    may_do = not apart and (len(sent) > 1 if "grey" in spec.channels else sent != ("grey",))
    if sent and not set(spec.channels) <= set(sent) and not may_do:
        raise SettingsError(
            f"it sends {' and '.join(sent)}, and model {spec.name} needs "
            + " and ".join(spec.channels)
        )
