from types import SimpleNamespace

import pytest

from linescan.training import cores


@pytest.fixture
def host(monkeypatch):
    """Eight threads, a clock, and the time that they have waited for a core."""
    host = SimpleNamespace(threads=8, now=0, waited=0)
    torch = SimpleNamespace(
        get_num_threads=lambda: host.threads,
        set_num_threads=lambda count: setattr(host, "threads", count),
    )
    monkeypatch.setattr(cores, "torch", torch)
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=lambda: host.now))
    monkeypatch.setattr(cores, "seconds_waited", lambda: host.waited)
    return host


def test_threads_that_wait_are_given_up_and_later_tried_again(host):
    counts = []
    with cores.free_threads() as threads:
        for seconds, waiting in (2, 0.1), (2, 3), (2, 0), (2, 9), (30, 0.5), (40, 0), (2, 2):
            host.now, host.waited = host.now + seconds, host.waited + seconds * waiting
            threads.adjust()
            counts.append(host.threads)
    assert counts == [8, 5, 5, 1, 1, 8, 6]
    assert host.threads == 8
