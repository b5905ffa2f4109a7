"""Times as events write them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1)


def time_text(moment: datetime) -> str:
    """A time with no zone is in UTC. Raises `OverflowError`."""
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def timestamp(time_ns: int | None) -> str | None:
    if time_ns is None:
        return None
    return time_text(_EPOCH + timedelta(microseconds=time_ns // 1000))
