"""Run one daemon for a long time under faults, and fail if anything grows or a line goes missing.

python tools/soak.py               # 30 minutes of mixed faults
python tools/soak.py --overload    # 10 minutes at twice what the daemon can take
"""

import argparse
import resource
import signal
import sqlite3
import time
from contextlib import ExitStack, closing
from itertools import count, cycle

import numpy as np
import zmq
from speed import scenes
from speed.running import camera, running

from linescan import Sender

FRAME_LINES = 256
FAULT_SECONDS = 5
ALLOWED_GROWTH = {"MB": 20, "threads": 2, "handles": 4}
SETTINGS = "[retention]\nmax_gb = 0.05\n" + camera(
    "soak", "rail", 'record = { keep = "defects", quota_gb = 0.03 }'
)


class Feed:
    """A camera that cannot wait, and counts every line that it takes."""

    def __init__(self, daemon):
        self.sender = Sender(daemon.endpoints[0], timeout=0, drop=True)
        self.pixels, self.keys, self.lines = scenes.rail(width=256), {}, 0
        self._pieces = count()

    def play(self, line_rate, seconds):
        started, piece = time.monotonic(), f"piece {next(self._pieces) // 5}"
        for index in range(round(line_rate * seconds / FRAME_LINES)):
            time.sleep(max(0, started + index * FRAME_LINES / line_rate - time.monotonic()))
            turn, top = divmod(self.lines, len(self.pixels))
            # With many frames dropped, the next turn would come soon enough to be a repeat.
            part = self.pixels[top : top + FRAME_LINES] ^ (turn % 4)
            if "channels" in self.keys:
                part = part[:, :, 0]
            self.sender.send(part, **{"piece": piece, "line": self.sender.line} | self.keys)
            self.lines += FRAME_LINES

    def end(self, daemon):
        """Until it is heard, since this sender drops what it cannot send."""
        for _ in range(60):
            self.sender.end()
            if daemon.wait_for_lines(self.lines, seconds=2) >= self.lines:
                return


def faults(daemon, feed):
    """Each lasts until its stack is closed."""

    def change(stack, name, value):
        stack.callback(setattr, feed, name, getattr(feed, name))
        setattr(feed, name, value)

    def connected(stack, kind, endpoint):
        socket = stack.enter_context(zmq.Context.instance().socket(kind))
        socket.linger, socket.rcvhwm = 1000, 1
        socket.connect(endpoint)
        return socket

    def sender_restarts(stack):
        feed.end(daemon)
        feed.sender.close()
        feed.sender = Sender(daemon.endpoints[0], timeout=0, drop=True)

    def frames_are_lost(stack):
        feed.sender.skip(4 * FRAME_LINES)
        feed.lines += 4 * FRAME_LINES

    def junk(stack):
        socket = connected(stack, zmq.PUSH, daemon.endpoints[0])
        for size in range(200):
            socket.send_multipart([b"{junk", bytes(size)])

    def store_is_locked(stack):
        path = daemon.folder / "state" / "events.sqlite"
        stack.enter_context(closing(sqlite3.connect(path, timeout=60))).execute("BEGIN IMMEDIATE")

    def disk_is_full(stack):
        limits = daemon.process.rlimit(resource.RLIMIT_FSIZE)
        daemon.process.rlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        stack.callback(daemon.process.rlimit, resource.RLIMIT_FSIZE, limits)

    def daemon_freezes(stack):
        daemon.process.suspend()
        stack.callback(daemon.process.resume)

    return [
        sender_restarts,
        frames_are_lost,
        junk,
        store_is_locked,
        disk_is_full,
        daemon_freezes,
        lambda stack: daemon.process.send_signal(signal.SIGHUP),
        lambda stack: connected(stack, zmq.SUB, daemon.published).subscribe(b""),  # Never reads.
        lambda stack: change(stack, "keys", {"channels": ["red"]}),
        lambda stack: change(stack, "keys", {"time_ns": 0}),
        lambda stack: change(stack, "pixels", feed.pixels // 32),
        lambda stack: change(stack, "pixels", scenes.pitted(width=256)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--overload", action="store_true")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--line-rate", type=float, default=3000, help="under mixed faults")
    parser.add_argument("--nice", type=int, default=0, help="of the daemon, to spare the machine")
    options = parser.parse_args()
    minutes = options.minutes or (10 if options.overload else 30)
    with running(SETTINGS) as daemon:
        process, feed, samples = daemon.process, Feed(daemon), []
        for thread in process.threads() if options.nice else ():
            type(process)(thread.id).nice(options.nice)
        rate, inspected = options.line_rate * (10 if options.overload else 1), 0
        turns = cycle([lambda stack: None] if options.overload else faults(daemon, feed))
        deadline = time.monotonic() + 60 * minutes
        while time.monotonic() < deadline:
            with ExitStack() as stack:
                next(turns)(stack)
                feed.play(rate, FAULT_SECONDS)
            feed.play(rate, FAULT_SECONDS)
            if options.overload:  # What it can take changes with the machine's other work.
                before, inspected = inspected, daemon.metric("lines_total", "inspected")
                rate = 2 * (inspected - before) / (2 * FAULT_SECONDS)
            samples.append(
                (process.memory_info().rss / 1e6, process.num_threads(), process.num_fds())
            )
        feed.end(daemon)
        accounted, inspected = (
            daemon.metric("lines_total"),
            daemon.metric("lines_total", "inspected"),
        )
        print(f"{minutes:g} minutes, and {len(daemon.log.splitlines())} lines in the log")
    print(f"{feed.lines:,} lines sent, {accounted:,.0f} accounted for, {inspected:,.0f} inspected")
    quarters = np.array([part.max(axis=0) for part in np.array_split(np.array(samples), 4)])
    failed = accounted != feed.lines
    for (name, allowed), peaks in zip(ALLOWED_GROWTH.items(), quarters.T, strict=True):
        print(f"Peak {name} in each quarter:", ", ".join(f"{peak:.0f}" for peak in peaks))
        failed |= peaks[3] - peaks[1] > allowed
    raise SystemExit("FAILED" if failed else 0)


if __name__ == "__main__":
    main()
