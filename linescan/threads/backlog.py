"""A queue between threads that is bounded in bytes."""

from queue import ShutDown
from threading import Condition


class Backlog[Item]:
    """It is full once it holds `capacity` bytes, so any one item can pass."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: list[Item] = []
        self._size = 0
        self._changed = Condition()
        self.closed = False

    @property
    def fill(self) -> float:
        return self._size / self._capacity

    def put(self, item: Item, size: int, *, wait: bool = True, wake: bool = True) -> bool:
        """Without `wake`, the item lies until the taker next looks. Raises `ShutDown`."""
        with self._changed:
            while self._size >= self._capacity and not self.closed:
                if not wait:
                    return False
                self._changed.notify_all()
                self._changed.wait()
            if self.closed:
                raise ShutDown
            self._items.append(item)
            self._size += size
            if wake:
                self._changed.notify_all()
        return True

    def take_all(self, timeout: float) -> list[Item]:
        """Wait to be woken, for up to `timeout` seconds, and take all that there is."""
        with self._changed:
            if not self._items and not self.closed:
                self._changed.wait(timeout)
            items, self._items, self._size = self._items, [], 0
            self._changed.notify_all()
        return items

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
