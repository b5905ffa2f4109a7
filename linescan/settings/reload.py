"""Say whether new settings can be taken up without a restart."""

from linescan.core.errors import SettingsError
from linescan.settings.config import Config

# These open sockets, files or threads, or decide which sightings are compared.
_FIXED = ("state_dir", "http", "publish", "mqtt", "gnss", "log")
_FIXED_FOR_CAMERA = ("bind", "connect", "socket", "protocol", "channels", "bits", "record")


def check_reloadable(running: Config, wanted: Config) -> None:
    (old, before, *_), (new, after, *_) = running, wanted
    changed = [key for key in _FIXED if getattr(old, key) != getattr(new, key)]
    if [each.camera.name for each in before] != [each.camera.name for each in after]:
        raise SettingsError("the list of cameras has changed, which needs a restart")
    for index, (one, other) in enumerate(zip(before, after, strict=True)):
        changed += [
            f"cameras[{index}].{key}"
            for key in (*_FIXED_FOR_CAMERA, "keys", "allow", "group", "side")
            if getattr(one.settings, key) != getattr(other.settings, key)
        ]
        if one.model.spec.channels != other.model.spec.channels:
            changed.append(f"the channels of cameras[{index}].model")
    if changed:
        raise SettingsError(f"a change of {', '.join(changed)} needs a restart")
