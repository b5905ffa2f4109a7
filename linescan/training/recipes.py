"""Recipe files, and the methods that they name. See docs/training.md.

A recipe is flat TOML: `method`, that method's own settings, and the few that are `Plan`'s.
"""

import difflib
import importlib
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol, cast

import msgspec
from msgspec import Meta, Struct

from linescan.core.errors import InputError, LinescanError
from linescan.inference.model import Model
from linescan.training.example import Example

METHODS = ("supervised", "clean-only", "rail-paper", "steel-paper")
FORMER_METHODS = ("classes", "boxes")  # `supervised` answers to their names.

Settings = dict[str, Any]


class Method(Protocol):
    """What each module in `methods` has."""

    Recipe: type[Struct]

    def train(self, examples: Sequence[Example], recipe: Any, start: Model | None) -> Model: ...


class Simulation(Struct, frozen=True, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1)] = 3000
    seed: Annotated[int, Meta(ge=0)] = 0
    flawed: Annotated[int, Meta(ge=0)] = 0  # More strips, with bowls, squats and the like.


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings that mean the same for every method."""

    method: str | None = None  # None goes by the data.
    seed: Annotated[int, Meta(ge=0)] = 0
    hold_out: Annotated[float, Meta(ge=0, le=0.5)] = 0.2
    simulate: Simulation | None = None  # Rail strips, to add to the data.
    ignore: tuple[str, ...] = ()  # Folders and labels that are no defect.
    rename: dict[str, Annotated[str, Meta(min_length=1)]] = {}  # Classes of the data.
    nuisance: tuple[str, ...] = ()  # Classes that are reported, and hold no piece back.


@dataclass(frozen=True)
class Trainer:
    """A method with its settings."""

    method: Method
    recipe: Struct

    def train(self, examples: Sequence[Example], start: Model | None = None) -> Model:
        return self.method.train(examples, self.recipe, start)


def read_recipe(path: Path) -> Settings:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}") from error


def overridden(settings: Settings, assignments: Iterable[str]) -> Settings:
    """Apply each `key=value`. A value that is not TOML is text, and dots reach into tables."""
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes key=value, not {assignment!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        settings = _with(settings, key.strip().split("."), value)
    return settings


def plan_of(settings: Settings) -> Plan:
    return _checked(settings, Plan)


def trainer_for(settings: Settings) -> Trainer:
    name = "supervised" if settings["method"] in FORMER_METHODS else settings["method"]
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    require_torch()
    module = importlib.import_module(f"linescan.training.methods.{name.replace('-', '_')}")
    method = cast(Method, module)
    known = method.Recipe.__struct_fields__
    if unknown := sorted(settings.keys() - {*known, *Plan.__struct_fields__}):
        alike = difflib.get_close_matches(unknown[0], [*known, *Plan.__struct_fields__], 2)
        hint = f"did you mean {' or '.join(alike)}?" if alike else f"it has {', '.join(known)}"
        raise InputError(f"the method {name} has no setting {unknown[0]}; {hint}")
    return Trainer(method, _checked(settings, method.Recipe))


def require_torch() -> None:
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise LinescanError("training needs torch: pip install 'linescan[train]'") from error


def _with(table: Any, keys: Sequence[str], value: Any) -> Settings:
    table = table if isinstance(table, dict) else {}
    first, *rest = keys
    return {**table, first: _with(table.get(first), rest, value) if rest else value}


def _checked[Checked: Struct](settings: Settings, kind: type[Checked]) -> Checked:
    own = {key: value for key, value in settings.items() if key in kind.__struct_fields__}
    try:
        return msgspec.convert(own, kind)
    except msgspec.ValidationError as error:
        named = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))
        raise InputError(f"bad training setting: {named}") from error
