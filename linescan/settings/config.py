"""All that the settings lead to, read and checked as far as no socket and no backend is needed."""

import math
from typing import NamedTuple

from linescan.acquire.gnss.reader import check_source
from linescan.core.errors import SettingsError
from linescan.core.shapes import JOINT
from linescan.core.tables import Tables
from linescan.files.plant_tables import read_codes, read_joints, read_mileposts, read_rolls
from linescan.settings.broker import broker_of
from linescan.settings.cameras import CameraConfig, configure_cameras
from linescan.settings.schema import Settings
from linescan.store.retention import Limits

STORE_GB = 20  # By default, beside the recordings' quotas.


class Config(NamedTuple):
    settings: Settings
    cameras: list[CameraConfig]
    tables: Tables
    limits: Limits


def configure(settings: Settings) -> Config:
    tables = Tables(
        read_rolls(settings.rolls) if settings.rolls else (),
        read_mileposts(settings.mileposts) if settings.mileposts else {},
        read_codes(settings.codes) if settings.codes else {},
        read_joints(settings.joints) if settings.joints else None,
    )
    if settings.gnss:
        check_source(settings.gnss.source)
    if settings.mqtt:
        broker_of(settings.mqtt)
    settings.publish.access.check("bind", settings.publish.bind, "publish.")
    cameras = configure_cameras(settings)
    if tables.joints:
        _check_for_joints(cameras)
    return Config(settings, cameras, tables, _limits(settings))


def _check_for_joints(cameras: list[CameraConfig]) -> None:
    specs = [recipe.model.spec for camera in cameras for recipe in camera.recipes.values()]
    if not any(JOINT in (spec.nuisance or ()) for spec in specs):
        raise SettingsError(f"joints is set, but no camera's model has the nuisance {JOINT!r}")


def _limits(settings: Settings) -> Limits:
    own, day = settings.retention, 86_400
    quotas = sum(camera.record.quota_gb for camera in settings.cameras if camera.record)
    event_seconds = (own.days or math.inf) * day
    picture_seconds = min((own.picture_days or math.inf) * day, event_seconds)
    return Limits((own.max_gb or STORE_GB + quotas) * 1e9, event_seconds, picture_seconds)
