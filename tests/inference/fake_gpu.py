"""A strict stand-in for CUDA as torch shows it. The maths is real, and done on the CPU.

As on a GPU, a copy is only queued until someone waits for it, and a recording replays the work
that it captured on the same memory. A wait does only the work that it covers, so a stream that
nobody waits for leaves its results unwritten. Breaking one of CUDA's rules fails the test.
"""

import threading
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch.overrides import TorchFunctionMode

WRITES = {"copy_", "fill_"}
READS_BACK = {"item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__"}


class FakeGpu:
    def __init__(self):
        self.name, self.capability = "Fake 100", (9, 0)
        self.calls = Counter()
        self.refused = {}  # For the name of a call, how many succeed before all fail.
        self.hooks = {}  # For the name of a call, what happens during it.
        self.allocations = []
        self.buffers = {}  # The device's memory, by address.
        self.copying_streams = set()
        self.pinned = set()  # The addresses of the host's pinned allocations.
        self.capturing = None  # The stream that is being captured.
        self.thread = _Thread()

    def install(self, monkeypatch):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        for name, fake in {
            "is_available": lambda: True,
            "device_count": lambda: 2,
            "get_device_name": lambda device=None: self.name,
            "get_device_capability": lambda device: self.capability,
            "current_stream": lambda: self.thread.stream,
            "Stream": lambda device: _Stream(self, device),
            "Event": lambda blocking: _Event(),
            "CUDAGraph": lambda: _Recording(self),
            "device": lambda device: self._current("device", device),
            "stream": self._on_stream,
            "graph": self._capture,
        }.items():
            monkeypatch.setattr(torch.cuda, name, fake)

    def allows(self, call):
        self.calls[call] += 1
        self.hooks.get(call, lambda: None)()
        return self.calls[call] <= self.refused.get(call, self.calls[call])

    def check(self, call):
        if not self.allows(call):
            raise RuntimeError(f"CUDA error: {call} failed\nFor debugging consider many things")

    def queue(self, work):
        stream = self.thread.stream
        assert stream is not None, "work on the default stream"
        assert stream.device == self.thread.device, "work on another device's stream"
        assert self.capturing in (None, stream), "work queued during another thread's capture"
        stream.queued.append(work)

    @contextmanager
    def _current(self, what, value):
        before = getattr(self.thread, what)
        setattr(self.thread, what, value)
        try:
            yield
        finally:
            setattr(self.thread, what, before)

    @contextmanager
    def _on_stream(self, stream):
        watching = nullcontext() if self.thread.stream else _Tensors(self)
        with self._current("stream", stream), watching:
            yield

    @contextmanager
    def _capture(self, recording, stream, capture_error_mode):
        assert self.capturing is None, "two captures at once"
        assert capture_error_mode == "thread_local"
        assert stream is self.thread.stream and stream.warm, "a capture with no run before it"
        stream.synchronize()
        self.capturing, stream.warm, recording.stream = stream, False, stream
        try:
            self.check("capture")
            yield
        finally:
            recording.work, stream.queued, self.capturing = stream.queued, [], None
            self.check("capture_end")


class _Thread(threading.local):
    device = stream = None


class _Tensors(TorchFunctionMode):
    def __init__(self, gpu):
        self._gpu = gpu

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        gpu, keywords = self._gpu, keywords or {}
        if function is torch.zeros:
            return self._allocate(*arguments, **keywords)
        if function.__name__ == "to" and arguments[1:] == (gpu.thread.device,):
            return arguments[0]
        if function.__name__ == "copy_":
            self._check_transfer(*arguments, **keywords)
        if function.__name__ in WRITES:
            gpu.queue(lambda: function(*arguments, **keywords))
            return arguments[0]
        result = function(*arguments, **keywords)
        if gpu.capturing is gpu.thread.stream:
            assert function.__name__ not in READS_BACK, "a value is read back during a capture"
            if isinstance(result, torch.Tensor):
                gpu.queue(lambda: result.copy_(function(*arguments, **keywords)))
        return result

    def _check_transfer(self, target, source, non_blocking=False):
        gpu = self._gpu
        for host in source, target:
            if host.untyped_storage().data_ptr() in gpu.pinned:
                assert non_blocking and host.is_contiguous(), "a copy that makes the host wait"
                assert (source.shape, source.dtype) == (target.shape, target.dtype)
                gpu.copying_streams.add(gpu.thread.stream)

    def _allocate(self, shape, dtype, device=None, pin_memory=False):
        self._gpu.check("allocate")
        assert pin_memory or device == self._gpu.thread.device
        buffer = torch.zeros(shape, dtype=dtype)
        self._gpu.allocations.append(buffer)  # So that no address is used twice.
        if pin_memory:
            self._gpu.pinned.add(buffer.data_ptr())
        else:
            self._gpu.buffers[buffer.data_ptr()] = buffer.numpy()
        return buffer


class _Stream:
    def __init__(self, gpu, device):
        gpu.check("Stream")
        self._gpu, self.device, self.cuda_stream = gpu, device, id(self)
        self.queued, self.done, self.warm = [], 0, False

    def synchronize(self):
        assert self._gpu.capturing is not self, "a wait during a capture"
        self._gpu.check("synchronize")
        self._advance(self.done + len(self.queued))

    def wait_stream(self, other):
        assert self._gpu.capturing is None, "work queued during another thread's capture"
        self.queued.append(partial(other._advance, other.done + len(other.queued)))

    def _advance(self, until):
        with torch._C.DisableTorchFunction():
            while self.done < until:
                self.done, self.warm = self.done + 1, True
                self.queued.pop(0)()


class _Event:
    def record(self, stream):
        self._stream, self._count = stream, len(stream.queued)

    def synchronize(self):
        assert self._count == len(self._stream.queued), "work was queued after the event"
        self._stream.synchronize()


class _Recording:
    def __init__(self, gpu):
        self._gpu, self.work = gpu, None

    def replay(self):
        self._gpu.check("replay")
        assert self._gpu.thread.stream is self.stream, "a replay that may race with its twin"
        if self._gpu.allows("replayed work"):  # A launch within a replay can fail in silence.
            for step in self.work:
                self._gpu.queue(step)

    def reset(self):
        self._gpu.check("reset")
        self.work = None
