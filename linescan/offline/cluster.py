"""Spread a job's files over a Ray cluster, and give their events in the order of a local run."""

import logging
import os
import queue
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from linescan.acquire.sources import Source
from linescan.core.errors import InputError, LinescanError, LinkError
from linescan.core.events import Event
from linescan.offline.job import Job
from linescan.offline.playback import Playback

TASK_BYTES = 16 << 20  # Of files. Enough that a task's own cost is small.
TASK_FILES = 256
RETRIES = 5  # Of a task whose worker was lost.

log = logging.getLogger(__name__)


class _Outcome(NamedTuple):
    events: bytes  # JSON.
    messages: list[tuple[int, str]]  # With their log levels.


class Cluster:
    def __init__(self, address: str, job: Job, stack: ExitStack) -> None:
        if job.drawings:
            raise InputError("--draw does not go with --ray")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise InputError("--ray needs Ray: pip install 'linescan[ray]'") from None
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its news among the events.
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise LinkError(f"cannot reach Ray at {address}: {error}") from error
        stack.callback(ray.shutdown)
        self._ray, self._job = ray, job
        self._uses_gpu = job.backend in ("tensorrt", "cuda")
        self.failures = 0

    def events(self, sources: Sequence[Source]) -> Iterator[Event]:
        ray, options = self._ray, {"max_retries": RETRIES, "num_gpus": self._uses_gpu}
        task = ray.remote(**options)(_inspect)
        cpus = int(ray.cluster_resources().get("CPU", 1))
        shared = ray.put(self._job), Path.cwd(), os.urandom(8)
        running: deque[tuple[Any, list[Source]]] = deque()
        for batch in _batches(sources, most=-(-len(sources) // (4 * cpus))):
            running.append((task.remote(*shared, batch), batch))
            if len(running) > 8 * cpus:  # Finished tasks wait here for those before them.
                yield from self._collect(*running.popleft())
        while running:
            yield from self._collect(*running.popleft())

    def _collect(self, reference: Any, batch: list[Source]) -> list[Event]:
        try:
            outcome = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            failed = [(logging.ERROR, f"{s.paths[0]} was not inspected: {cause}") for s in batch]
            outcome = _Outcome(b"[]", failed)
        for level, message in outcome.messages:
            log.log(level, "%s", message)
            self.failures += level >= logging.ERROR
        return msgspec.json.decode(outcome.events, type=list[Event])


def _batches(sources: Sequence[Source], most: int) -> Iterator[list[Source]]:
    batch: list[Source] = []
    size = 0
    for source in sources:
        batch.append(source)
        with suppress(OSError):  # The worker will name the file.
            size += sum(path.stat().st_size for path in source.paths)
        if size >= TASK_BYTES or len(batch) >= min(most, TASK_FILES):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Worker:
    """A worker keeps its backend from one task of a run to the next."""

    run = b""
    stack = ExitStack()
    playback: Playback


def _inspect(job: Job, folder: Path, run: bytes, sources: list[Source]) -> _Outcome:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("linescan").handlers = [QueueHandler(records)]
    try:
        os.chdir(folder)  # Pieces are named by their paths as they were typed.
        if _Worker.run != run:
            _Worker.stack.close()
            _Worker.playback, _Worker.run = job.open(_Worker.stack), run
    except (LinescanError, OSError) as error:
        return _Outcome(b"[]", [(logging.ERROR, f"{s.paths[0]}: {error}") for s in sources])
    events = msgspec.json.encode(list(_Worker.playback.events(sources)))
    logged = (records.get() for _ in range(records.qsize()))
    return _Outcome(events, [(record.levelno, record.getMessage()) for record in logged])
