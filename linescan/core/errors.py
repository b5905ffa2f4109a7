"""Errors, sorted by who must act. Each message is one line that names the cause."""

from typing import Literal

RejectReason = Literal["parts", "header", "size", "too_large", "channels"]


class LinescanError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""

    def __str__(self) -> str:
        """One line, even where the message quotes a library that wrote several."""
        return " ".join(filter(None, map(str.strip, super().__str__().splitlines())))


class SettingsError(LinescanError):
    """The settings cannot work, so starting again will not help."""


class ModelError(LinescanError):
    """A model is missing, damaged or unfit for the job."""


class InputError(LinescanError):
    """An image, a label or a data set cannot be used."""


class BackendError(LinescanError):
    """A backend cannot be opened, or failed to score."""


class LinkError(LinescanError):
    """A socket or a camera cannot be opened, or its other end does not answer."""


class StoreError(LinescanError):
    """The event store cannot be read or written."""


class DamagedStoreError(StoreError):
    """Trying again will not help."""


class DamagedRecordError(StoreError):
    """One record cannot be read. The rest of the store can."""


class FrameError(LinescanError):
    """One message is unusable. It changes no stream, and inspection goes on."""

    def __init__(self, reason: RejectReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class MonochromeError(FrameError):
    """A grey frame has come for a model that needs colours."""

    def __init__(self, message: str) -> None:
        super().__init__("channels", message)
