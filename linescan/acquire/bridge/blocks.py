"""Work out from a camera's block ids how many frames went missing."""

LAST_IDS = (2**16 - 1, 2**32 - 1, 2**64 - 1)
MAX_MISSED = 2**31  # More than this is a wild id, not a loss.


class Blocks:
    def __init__(self) -> None:
        self._last: int | None = None
        self._unnumbered = 0
        self.show_loss = True

    def count_incomplete(self) -> None:
        """The caller has accounted for one block, so the next id must not count it again."""
        self._unnumbered += 1

    def missed_before(self, block_id: int | None) -> int | None:
        """None means that the camera began to count anew, so that nobody can know."""
        self.show_loss = block_id is not None and block_id != self._last
        if block_id is None:
            self._unnumbered += 1
            return 0
        last, unnumbered = self._last, self._unnumbered
        self._last, self._unnumbered = block_id, 0
        if last is None or last == block_id:
            return 0
        missed, most = block_id - last - 1, MAX_MISSED
        if block_id < last:
            top = next(top for top in LAST_IDS if last <= top)
            missed = top - last + max(block_id - 1, 0)  # GigE Vision leaves out 0.
            most = min(most, top // 2)
        return max(missed - unnumbered, 0) if missed <= most else None
