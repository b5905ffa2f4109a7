"""Read settings from a TOML file and the environment. Any mistake is one line that names it."""

import difflib
import logging
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as EnvironmentValueError

from linescan.core.errors import SettingsError
from linescan.files.failures import failing_to
from linescan.files.shipped import shipped_models
from linescan.settings.schema import Settings, known_keys

log = logging.getLogger(__name__)

_PATHS = ("state_dir", "calibration", "mileposts", "joints", "rolls", "codes", "keys")
_FORMS = {"model_type": "a table, as in { key = value }", "tuple_type": 'a list, as in ["a", "b"]'}
_KEYS = known_keys()


class _Environment(Settings, BaseSettings):
    """Only read, and merged by hand, since pydantic cannot override one item of a list."""

    model_config = SettingsConfigDict(env_prefix="LINESCAN_", env_nested_delimiter="__")


def load_settings(path: Path) -> Settings:
    try:
        with failing_to(f"read {path}", SettingsError):
            table = {"state_dir": "state"} | tomllib.loads(text := path.read_text("utf-8-sig"))
    except UnicodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(place[1]) - 1]!a}" if place else ""
        shown = "" if re.search("token|password", line) else line
        raise SettingsError(f"{path} is not valid TOML: {error}{shown:.120}") from error
    if isinstance(mqtt := table.get("mqtt"), dict) and "password" in mqtt:
        raise SettingsError(
            f"{path}: keep mqtt.password out of the settings; "
            "give password_file, or LINESCAN_MQTT__PASSWORD in the environment"
        )
    table = _overridden(_anchored(table, path.absolute().parent), _environment())
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        # An unknown key is often the cause of the other errors.
        problems = sorted(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        if any(problem["type"] != "too_short" for problem in problems):  # For want of valid items.
            problems = [problem for problem in problems if problem["type"] != "too_short"]
        messages = {_key(problem): _describe(problem) for problem in reversed(problems)}
        raise SettingsError(f"{path}: {'; '.join(list(messages.values())[::-1][:4])}") from error


def _environment() -> dict[str, Any]:
    for name in os.environ:
        key = name.lower().removeprefix("linescan_").partition("__")[0]
        # Not an error, since Kubernetes sets such names for a service called linescan.
        if name.startswith("LINESCAN_") and key not in Settings.model_fields:
            log.warning("%s in the environment is not a setting, and is ignored", name)
    try:
        return EnvSettingsSource(_Environment)()
    except EnvironmentValueError as error:
        raise SettingsError(f"a LINESCAN_ variable is not valid JSON: {error}") from error


def _overridden(value: Any, override: Any) -> Any:
    if not isinstance(override, dict):
        return override
    if isinstance(value, list):
        if unknown := override.keys() - set(map(str, range(len(value)))):
            raise SettingsError(
                f"LINESCAN_CAMERAS__{min(unknown).upper()}: cameras are numbered from 0, "
                f"and the file has {len(value)}"
            )
        return [_overridden(item, override.get(str(index), {})) for index, item in enumerate(value)]
    table = value if isinstance(value, dict) else {}
    merged = table | {key: _overridden(table.get(key), item) for key, item in override.items()}
    return merged if override else value


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """Make the file's relative paths relative to the file."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    if not isinstance(value, str) or not value:
        return value
    is_path = key in _PATHS or key.endswith("_file")
    if is_path or (key in ("model", "shadow") and value not in shipped_models()):
        return str(folder / os.path.expanduser(value))  # noqa: PTH111 - Path's raises on ~nobody
    is_socket_file = value.startswith("ipc://") and not value.startswith(("ipc://@", "ipc://*"))
    return f"ipc://{folder / value.removeprefix('ipc://')}" if is_socket_file else value


def _key(problem: ErrorDetails) -> str:
    key = ""
    for step in problem["loc"]:
        key += f"[{step}]" if isinstance(step, int) else f".{step}"
        if step in ("bind", "connect"):  # What follows only names the members of a union.
            break
    return key.removeprefix(".")


def _describe(problem: ErrorDetails) -> str:
    key = _key(problem)
    if problem["type"] == "extra_forbidden":
        name = str(problem["loc"][-1])
        similar = difflib.get_close_matches(name.lower(), _KEYS - {name}, n=1)
        hint = "it belongs in another table, or above them all" if name in _KEYS else None
        hint = hint or (f"did you mean {similar[0]}?" if similar else None)
        return f"unknown key {key}" + (f" ({hint})" if hint else "")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if key == "cameras":
        return "begin each camera with a line [[cameras]]"
    if wanted := _FORMS.get(problem["type"]):
        return f"{key} must be {wanted}"
    if key.endswith(("bind", "connect")):
        return f"{key} must be an endpoint in quotes, or a table of them by channel"
    if key.endswith(("token", "password", "mqtt")):
        return f"{key}: {problem['msg']}"
    return f"{key} is {problem['input']!r}: {problem['msg'].replace('Input', 'it', 1)}"
