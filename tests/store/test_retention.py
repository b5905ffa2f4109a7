import os
import time

import pytest

from linescan.core.events import Review
from linescan.core.frame import Control
from linescan.pieces.history import Changes
from linescan.store import retention as module
from linescan.store.query import Query
from linescan.store.retention import Limits, Retention
from linescan.store.store import Store
from tests.made_events import defect
from tests.pieces.line import Line
from tests.toy import frame, strip

DAY = 86_400
CONFIRMED = Review(decision="confirmed", by="crew", time="t")


class Clock:
    def __init__(self):
        self.steady, self.wall = 0.0, time.time()

    def monotonic(self):
        return self.steady

    def time(self):
        return self.wall

    def run(self, seconds):
        self.steady, self.wall = self.steady + seconds, self.wall + seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def fill(store, count, prefix="d"):
    events = [defect(id=f"{prefix}{n}", review=None if n else CONFIRMED) for n in range(count)]
    store.append(Changes(events, {event.id: bytes(2000) for event in events}))


def record(store, count):
    folder = store.path.parent / "recordings" / "left"
    folder.mkdir(parents=True)
    for number in range(count):
        path = folder / f"{number:09}-0Z.mcap"
        path.write_bytes(bytes(1_000_000))
        os.utime(path, (time.time() - 100 + number,) * 2)


def swept(retention, clock, seconds=module.SWEEP_SECONDS):
    """Give the recordings, pictures and events that are left."""
    clock.run(seconds)
    for _ in range(100):
        retention.step()
    store = retention._pruning._store
    pictures = store.db.execute("SELECT count(*) FROM pictures").fetchone()[0]
    recordings = len(list(store.path.parent.glob("recordings/*/*")))
    return recordings, pictures, len(list(store.events(Query())))


def test_by_size_recordings_go_first_then_pictures_then_events(store, clock):
    fill(store, 3000)
    record(store, 5)
    retention = Retention(store, Limits(20e6))
    assert swept(retention, clock) == (5, 3000, 3000)
    retention.limits = Limits(retention.used["store"] + 2.5e6)
    assert swept(retention, clock) == (2, 3000, 3000)
    retention.limits = Limits(5e6)
    recordings, pictures, events = swept(retention, clock)
    assert (recordings, 500 < pictures < 2000, events) == (1, True, 3000)
    retention.limits = Limits(1e6)
    _, pictures, events = swept(retention, clock)
    assert (pictures, 500 < events < 3000, retention.used["store"] <= 1e6) == (1, True, True)
    assert (store.picture("d0"), next(store.events(Query())).id) == (bytes(2000), "d0")


def test_by_age_and_never_what_is_undelivered(store, clock):
    retention = Retention(
        store, Limits(1e9, event_seconds=30 * DAY, picture_seconds=7 * DAY), lambda: 60
    )
    fill(store, 100)
    record(store, 3)
    assert swept(retention, clock) == (3, 100, 100)
    assert swept(retention, clock, 6 * DAY) == (3, 100, 100)
    fill(store, 10, "later")
    assert swept(retention, clock, 2 * DAY) == (1, 11, 110)
    assert swept(retention, clock, 23 * DAY) == (1, 2, 51)


def test_undelivered_events_go_last_and_loudly(store, clock, caplog):
    fill(store, 3000)
    retention = Retention(store, Limits(1e6), lambda: 100)
    swept(retention, clock)
    assert (retention.dropped["events"], retention.dropped["undelivered_events"] > 0) == (99, True)
    assert "undelivered events are gone" in caplog.text


def test_a_clock_that_jumps_ages_nothing(store, clock):
    limits = Limits(1e9, event_seconds=DAY)
    fill(store, 100)
    swept(running := Retention(store, limits), clock)
    clock.wall += 50 * 365 * DAY
    assert swept(running, clock)[2] == 100
    clock.wall += 50 * 365 * DAY
    assert swept(Retention(store, limits), clock)[2] == 100


def test_a_piece_that_has_lost_events_cannot_pass(store, clock):
    line = Line(store=store).push(frame(strip(400, 64, spots=[(8, 16, 8, 16)]), piece="endless"))
    swept(Retention(line.flush().store, Limits(0)), clock)
    [piece] = line.push(Control("end")).of("piece")
    assert piece.reasons == ("retention has dropped some of its events",)


def test_stops_alone_cannot_outgrow_the_store(store, clock):
    line = Line(store=store)
    for stop in range(50):
        line.push(frame(strip(16, 16), 32 * stop, position_mm=(16 * stop, 16 * stop + 16)))
        line.push(frame(strip(16, 16), 32 * stop + 16, position_mm=(16 * stop + 16,) * 2))
    assert store.rows("SELECT count(*) FROM legs")[0][0] > 100
    swept(Retention(store, Limits(0)), clock)
    assert store.rows("SELECT count(*) FROM legs") == [(0,)]
