"""Links that die without closing, and subscribers that stop reading."""

from itertools import count

import pytest
import zmq

from linescan import Sender
from linescan.acquire.transport import connection
from linescan.core.errors import LinkError
from linescan.pipeline.report import Report
from linescan.plant import publisher
from tests.made_events import gap
from tests.proxy import Proxy
from tests.rig import ANY_PORT, PATIENCE, control_parts, frame_parts, until
from tests.toy import strip

SPOT = (40, 48, 8, 16)


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr(connection, "SILENT_SECONDS", 0.5)


@pytest.mark.parametrize("drop", [False, True])
def test_a_sender_leaves_a_dead_link_and_the_binding_daemon_shows_the_loss(rig, drop):
    big = strip(256, 4096)
    with Proxy(rig.start().endpoints[0]) as proxy:
        sender = Sender(proxy.endpoint, timeout=0.6, drop=drop)
        sender.send(strip(128, 64))
        until(lambda: rig.metric("messages_total") == 1)
        proxy.go_silent()
        if drop:
            until(lambda: sender.send(big) or sender.dropped_lines)
        else:
            with pytest.raises(LinkError, match="took nothing"):
                until(lambda: sender.send(big))
        resumed = sender.line
        sender.send(strip(128, 64, spots=[SPOT]))
        sender.end()
        rig.wait_for_lines(resumed + 128)
        sender.close()
    assert rig.gaps() == [("lost", 128, resumed)]
    assert rig.boxes() == [(resumed + 40, resumed + 48, 8, 16)]


@pytest.mark.parametrize(("kind", "pattern"), [(zmq.PUB, "sub"), (zmq.PUSH, "pull")])
def test_a_connecting_daemon_leaves_a_dead_link(rig, kind, pattern):
    camera, lines = rig.socket(kind), count(0, 64)
    camera.bind(ANY_PORT)

    def send():
        camera.send_multipart(frame_parts(strip(64, 64), line=next(lines)))

    with Proxy(camera.last_endpoint.decode()) as proxy:
        rig.start({"bind": None, "connect": proxy.endpoint, "socket": pattern})
        until(lambda: send() or rig.metric("lines_total", outcome="inspected"))
        proxy.go_silent()
        cut = next(lines) + 64
        until(lambda: send() or any(stop > cut for _, _, stop in rig.gaps()))
    assert {reason for reason, *_ in rig.gaps()} == {"lost"}
    assert rig.metric("messages_rejected_total") == 0


def test_an_idle_sender_loses_nothing_by_being_dialled_again(rig):
    camera = rig.socket(zmq.PUSH)
    camera.bind(ANY_PORT)
    with camera.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as handshakes:
        rig.start({"bind": None, "connect": camera.last_endpoint.decode()})
        camera.send_multipart(frame_parts(strip(64, 64), line=0))
        for _ in range(2):
            assert handshakes.poll(PATIENCE * 1000) and handshakes.recv_multipart()
        camera.disable_monitor()
    rig.wait_for_lines(1)
    connection.SILENT_SECONDS = PATIENCE
    camera.poll(100, 0)  # A socket forgets its closed links only when it is used.
    camera.send_multipart(frame_parts(strip(64, 64), line=64))
    camera.send_multipart(control_parts("end"))
    rig.wait_for_lines(128)
    assert (rig.gaps(), rig.metric("disconnects_total")) == ([], 0)


def test_a_stalled_subscriber_holds_up_nothing_and_is_not_saved_for(rig, monkeypatch):
    monkeypatch.setattr(publisher, "QUEUED_EVENTS", 20)
    rig.start()._context.setsockopt(zmq.RCVHWM, 1)
    rig._context.setsockopt(zmq.RCVBUF, 4096)
    stalled = rig.subscriber()
    for number in range(400):  # One by one, so that a subscriber that read would get them all.
        event = gap(id=str(number), stream="x" * 50_000)
        rig.daemon._writer.deliver("left", Report([event]), 0)
        until(lambda event=event: rig.events(id=event.id))
    with Sender(rig.endpoints[0]) as sender:
        sender.send(strip(128, 64, spots=[SPOT]))
    assert until(rig.boxes) == [SPOT]
    assert rig.get("/healthz")[0] == 200
    kept = 0
    while stalled.poll(500):
        kept += len(stalled.recv_multipart()[1])
    assert 0 < kept < 400 * 50_000 / 2  # The queue, and what the kernel holds.
