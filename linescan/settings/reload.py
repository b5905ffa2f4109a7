"""Say whether new settings can be taken up without a restart."""

from linescan.core.errors import SettingsError
from linescan.settings.cameras import CameraConfig
from linescan.settings.schema import Settings

# These open sockets, files or threads, or decide which sightings are compared.
_FIXED = ("state_dir", "http", "publish", "mqtt", "gnss", "log")
_FIXED_FOR_CAMERA = ("bind", "connect", "socket", "protocol", "channels", "bits", "record")


def check_reloadable(
    old: Settings, new: Settings, before: list[CameraConfig], after: list[CameraConfig]
) -> None:
    changed = [key for key in _FIXED if getattr(old, key, None) != getattr(new, key, None)]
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
