"""Put the system's refusal to read or write into one line for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from linescan.core.errors import InputError, LinescanError


@contextmanager
def failing_to(action: str, kind: type[LinescanError] = InputError) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot {action}: {error.strerror}") from error
