"""Events, the alarm and notices, through a real broker."""

import socket
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from linescan import Sender
from linescan.core.errors import StoreError
from linescan.core.notice import Notice
from linescan.pieces.history import Changes
from linescan.store.reader import FILE_NAME
from linescan.store.store import Store
from tests.console.coils import api
from tests.made_events import defect
from tests.proxy import Proxy
from tests.rig import by_id, control_parts, frame_parts, until
from tests.toy import strip

SPOT = (40, 48, 8, 16)


@pytest.fixture
def mqtt(mosquitto):
    return {"broker": mosquitto.start().url, "silent_seconds": 600}


def send_coil(rig, piece, spots=(SPOT,)):
    with Sender(rig.endpoints[0]) as sender:
        sender.send(strip(128, 64, spots=spots), piece=piece)
    until(lambda: rig.events(type="piece", piece=piece))


def fill_store(rig, ids):
    rig.state.mkdir(exist_ok=True)
    with Store(rig.state) as store:
        store.append(Changes([defect(id=str(each), time="2020-01-01T00:00:00Z") for each in ids]))


def wait_for_all(rig, consumer):
    """Every stored record has come, the first time in order."""
    stored = rig.events(every_revision=True)
    until(lambda: stored[-1] in consumer.values("events"))
    assert list({event["seq"]: event for event in consumer.values("events")}.values()) == stored
    until(lambda: rig.metric("delivery_backlog_events") == 0)


def test_nothing_is_lost_with_the_broker_away_and_the_daemon_killed(rig, mosquitto, mqtt, consume):
    consumer = consume()
    rig.spawn(mqtt=mqtt)
    send_coil(rig, "before")
    wait_for_all(rig, consumer)
    mosquitto.stop()
    until(lambda: rig.metric("mqtt_connected") == 0)
    for number in range(5):
        send_coil(rig, f"away-{number}")
    until(lambda: rig.metric("delivery_backlog_events") == 10)
    assert rig.metric("delivery_backlog_age_seconds") > 0
    rig.process.kill()
    rig.stop()
    rig.start(mqtt=mqtt)
    until(lambda: rig.metric("delivery_backlog_events") >= 10)
    mosquitto.start()
    send_coil(rig, "after")
    wait_for_all(rig, consumer)
    assert rig.metric("delivery_backlog_age_seconds") == 0
    assert {message.qos for message in consumer.messages if "/events/" in message.topic} == {1}


def test_a_long_backlog_goes_once_and_a_restart_repeats_none(rig, mqtt, consume):
    consumer = consume()
    fill_store(rig, range(650))
    wait_for_all(rig.start(mqtt=mqtt), consumer)
    rig.stop()
    assert '"seq":650' in (rig.state / "mqtt-cursor.json").read_text()
    send_coil(rig.start(mqtt=mqtt), "next")
    wait_for_all(rig, consumer)
    assert len(consumer.values("events")) == 652


@pytest.mark.parametrize("count", [2, 5])
def test_a_new_store_is_delivered_from_its_start(rig, mqtt, consume, count):
    consumer = consume()
    fill_store(rig, "abc")
    wait_for_all(rig.start(mqtt=mqtt), consumer)
    rig.stop()
    (rig.state / FILE_NAME).unlink()
    fill_store(rig, range(count))
    rig.start(mqtt=mqtt)
    until(lambda: len(by_id(consumer.values("events"))) == 3 + count)


def test_delivery_follows_into_the_store_that_replaces_a_deleted_one(rig, mqtt, consume):
    consumer = consume()
    send_coil(rig.start(mqtt=mqtt), "before")
    wait_for_all(rig, consumer)
    (rig.state / FILE_NAME).unlink()
    until((rig.state / FILE_NAME).exists)
    send_coil(rig, "after")
    until(lambda: consumer.values("events")[2:] == rig.events())
    until(lambda: rig.metric("delivery_backlog_events") == 0)


def test_a_cursor_of_a_newer_format_is_refused_and_a_damaged_one_is_not(rig, mqtt, consume):
    consumer, cursor = consume(), rig.state / "mqtt-cursor.json"
    fill_store(rig, "abc")
    cursor.write_text('{"format": 2}')
    with pytest.raises(StoreError, match="upgrade"):
        rig.start(mqtt=mqtt)
    cursor.write_bytes(b"\0\xff")
    wait_for_all(rig.start(mqtt=mqtt), consumer)


def test_an_event_that_the_broker_refuses_is_not_skipped(rig, mosquitto, consume, caplog):
    (mosquitto.folder / "acl").write_text("topic read #\ntopic linescan/status\n")
    mosquitto.start("acl_file acl")
    consumer = consume()
    fill_store(rig, "abc")
    rig.start(mqtt={"broker": mosquitto.url})
    until(lambda: "refused a message on linescan/events/left/defect" in caplog.text)
    assert rig.metric("delivery_backlog_events") == 3
    assert rig.metric("delivery_backlog_age_seconds") > 86400
    mosquitto.stop()
    mosquitto.start()
    wait_for_all(rig, consumer)


def test_a_link_to_the_broker_that_dies_unheard_loses_nothing(rig, mqtt, consume, monkeypatch):
    monkeypatch.setattr("linescan.plant.mqtt.connection.KEEPALIVE_SECONDS", 1)
    consumer = consume()
    with Proxy(mqtt["broker"]) as proxy:
        rig.start(mqtt=mqtt | {"broker": proxy.endpoint})
        until(lambda: rig.metric("mqtt_connected"))
        proxy.go_silent()
        send_coil(rig, "unheard")
        wait_for_all(rig, consumer)
        rig.stop()


def test_a_broker_that_never_answers_holds_up_nothing(rig):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        rig.start(mqtt={"broker": f"mqtts://127.0.0.1:{mute.getsockname()[1]}"})
        send_coil(rig, "coil")
        until(lambda: rig.metric("delivery_backlog_events") == 2)
        assert (rig.get("/readyz")[0], rig.metric("mqtt_connected")) == (200, 0)


def test_a_name_is_one_level_of_a_topic(rig, mqtt, consume):
    consumer = consume("linescan/events/+/defect")
    send_coil(rig.start({"name": "Süd/+#%\t1"}, mqtt=mqtt), "coil")
    until(lambda: consumer.messages)
    assert consumer.messages[0].topic == "linescan/events/Süd%2F%2B%23%25%091/defect"


def test_events_and_the_alarm_go_out_while_the_store_fails(rig, mqtt, consume):
    consumer = consume()
    rig.start(mqtt=mqtt)
    consumer.wait_for("alarm", "0")
    with closing(sqlite3.connect(rig.state / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Sender(rig.endpoints[0]) as sender:
            sender.send(strip(128, 64, spots=[SPOT]), piece="coil")
        consumer.wait_for("alarm", "1")
        until(lambda: len(consumer.values("events")) == 2)
    until(lambda: len(consumer.values("events")) == 4)
    told = [(event["id"], event.get("stored", True)) for event in consumer.values("events")]
    assert told == [(event["id"], stored) for stored in (False, True) for event in rig.events()]


def test_unstored_events_wait_for_a_broker_that_is_away_too(rig, mosquitto, mqtt, consume):
    consumer = consume()
    mosquitto.stop()
    rig.start(mqtt=mqtt)
    with closing(sqlite3.connect(rig.state / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Sender(rig.endpoints[0]) as sender:
            sender.send(strip(128, 64, spots=[SPOT]), piece="coil")
        until(lambda: rig.metric("unstored_events") == 2)
        mosquitto.start()
        until(lambda: [e["type"] for e in consumer.values("events")] == ["defect", "piece"])


def test_a_cause_that_came_and_went_with_the_broker_away_is_raised(rig, mosquitto, mqtt, consume):
    consumer = consume()
    mosquitto.stop()
    rig.start(mqtt=mqtt | {"alarm_seconds": 1})
    send_coil(rig, "bad")
    until(lambda: rig.events(type="piece"))
    time.sleep(1.5)
    mosquitto.start()
    until(lambda: consumer.texts("alarm")[-2:] == ["1", "0"])
    assert [cause["piece"] for each in consumer.values("causes") for cause in each] == ["bad"]


def test_a_restart_loses_no_defect_no_notice_and_no_alarm(rig, mqtt, consume):
    pixels = strip(256, 64, spots=[(60, 68, 8, 16)])
    rig.start(mqtt=mqtt)
    rig.daemon.notify(Notice(piece="first", stream="s", line=0))
    rig.daemon.notify(Notice(piece="second", stream="s", line=192))
    rig.pusher().send_multipart(frame_parts(pixels[:64], line=0))
    until(lambda: rig.metric("messages_total") == 1)
    rig.stop()
    sender, consumer = rig.start(mqtt=mqtt).pusher(), consume()
    consumer.wait_for("causes", "[]")
    sender.send_multipart(frame_parts(pixels[64:], line=64))
    sender.send_multipart(control_parts("end"))
    until(lambda: [cause["piece"] for cause in consumer.values("causes")[-1]] == ["first"])
    until(lambda: len(rig.events(type="piece")) == 2)
    counts = {event["piece"]: event["counts"] for event in rig.events(type="piece")}
    assert counts == {"first": {"spot": 1}, "second": {}}


def test_a_held_piece_raises_the_alarm_for_a_while(rig, mqtt, consume):
    consumer = consume()
    rig.start(mqtt=mqtt | {"alarm_seconds": 1})
    send_coil(rig, "good", spots=())
    until(lambda: len(set(consumer.texts("heartbeat"))) > 1)
    assert consumer.texts("alarm") == ["0"]
    send_coil(rig, "bad")
    until(lambda: consumer.texts("alarm") == ["0", "1", "0"])
    [cause] = consumer.values("causes")[1]
    assert (cause["kind"], cause["camera"], cause["piece"]) == ("hold", "left", "bad")


def test_a_camera_that_falls_silent_raises_the_alarm(rig, mqtt, consume):
    consumer = consume()
    rig.start(mqtt=mqtt | {"silent_seconds": 1})
    consumer.wait_for("alarm", "1")
    with Sender(rig.endpoints[0]) as sender:
        until(lambda: sender.heartbeat(False) or consumer.texts("alarm")[-1] == "0")


@pytest.mark.parametrize("killed", [False, True])
def test_a_daemon_that_is_gone_leaves_offline_and_an_alarm(rig, mqtt, consume, killed):
    early = consume()
    rig.spawn(mqtt=mqtt) if killed else rig.start(mqtt=mqtt)
    early.wait_for("status", "online")
    early.wait_for("alarm", "0")
    rig.process.kill() if killed else rig.stop()
    early.wait_for("status", "offline")
    early.wait_for("alarm", "1")
    late = consume()
    late.wait_for("status", "offline")
    late.wait_for("alarm", "1")


def test_notices_name_pieces_and_each_is_answered(rig, mqtt, consume, caplog):
    consumer = consume()
    consumer.publish("notices", {"piece": "stale"}, retain=True)
    rig.start(mqtt=mqtt)
    until(lambda: consumer.values("answers"))
    bad = [b"\xff", b"[" * 100_000, {"peice": "a"}, {"piece": "a", "camera": "right", "id": 7}]
    for notice in (*bad, {"piece": "coil"}, {"piece": "coil"}):
        consumer.publish("notices", notice)
    until(lambda: len(consumer.values("answers")) == 7)
    answers = consumer.values("answers")
    assert [a["result"] for a in answers] == ["ignored", *["refused"] * 4, "accepted", "ignored"]
    assert answers[4] == {"result": "refused", "id": 7, "reason": answers[4]["reason"]}
    assert "right" in answers[4]["reason"]
    assert rig.metric("mqtt_notices_total", result="refused") == 4
    assert caplog.text.count("refused a notice") == 1
    with Sender(rig.endpoints[0]) as sender:
        sender.send(strip(128, 64))
    assert [piece["piece"] for piece in until(lambda: rig.events(type="piece"))] == ["coil"]


@pytest.mark.parametrize("reason", ["no_frames", "dark", "rejected"])
def test_console_alarm_and_metrics_agree_that_a_camera_is_blind(rig, mqtt, consume, reason):
    consumer, pusher = consume(), rig.start(mqtt=mqtt | {"silent_seconds": 1}).pusher()
    dark = frame_parts(np.zeros((2048, 16), np.uint8))
    parts = {"no_frames": control_parts("heartbeat"), "dark": dark, "rejected": [b"junk"]}[reason]

    def shown():
        pusher.send_multipart(parts)
        [camera] = api(rig, "live")["cameras"]
        causes = [
            (cause["kind"], cause["detail"]) for cause in [[], *consumer.values("causes")][-1]
        ]
        gauge = rig.metric("camera_state", state="blind", reason=reason)
        return camera["state"], camera["reason"], causes, consumer.texts("alarm")[-1:], gauge

    until(lambda: shown() == ("blind", reason, [("blind", reason)], ["1"], 1))
    assert (rig.metric("camera_state"), rig.get("/healthz")[0]) == (1, 200)
