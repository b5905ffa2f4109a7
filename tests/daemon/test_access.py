"""Keys and allowed addresses. 127.0.0.2 plays another host, and nothing binds beyond loopback."""

import json
import socket
import stat
from contextlib import suppress

import cv2
import pytest
import zmq

from linescan import Sender
from linescan.acquire.bridge.uplink import Uplink
from linescan.acquire.transport.access import SocketAccess
from linescan.acquire.transport.keys import make_keys, read_peer_key
from linescan.cli.app import app
from linescan.core.errors import InputError, LinkError, SettingsError
from linescan.settings.config import configure
from linescan.settings.file import load_settings
from tests.rig import ANY_PORT, PATIENCE, frame_parts, linescan, until
from tests.toy import strip

SPOT = (40, 48, 8, 16)
PIXELS = strip(128, 64, spots=[SPOT])


@pytest.fixture
def key(rig):
    return make_keys(rig.folder / "keys", ["camera"])[0]


def send(endpoint, key=None, timeout=60):
    with Sender(endpoint, key=key, timeout=timeout) as sender:
        sender.send(PIXELS)


def from_host(address, endpoint):
    return endpoint.replace("tcp://", f"tcp://{address}:0;")


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1", "127.0.0.1.example"])
def test_a_wide_bind_needs_keys_or_addresses(key, host):
    endpoint = f"tcp://{host}:5555"
    with pytest.raises(SettingsError, match=r"open to anybody.*linescan keys"):
        SocketAccess().check("bind", endpoint)
    SocketAccess().check("connect", endpoint)
    SocketAccess(keys=key.parent).check("bind", endpoint)
    SocketAccess(allow=("127.0.0.2",)).check("bind", endpoint)


def test_wide_settings_exit_78_with_one_line(rig, monkeypatch):
    result = linescan("check", "--config", rig.configure({"bind": "tcp://*:5555"}))
    assert (result.returncode, len(result.stderr.splitlines())) == (78, 1)
    assert "camera left" in result.stderr
    monkeypatch.setenv("LINESCAN_PUBLISH__BIND", "tcp://*:5556")
    with pytest.raises(SettingsError, match=r"publish\.keys"):
        configure(load_settings(rig.configure()))


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        ({"allow": ["mill-pc"]}, "allow takes"),
        ({"allow": ["127.0.0.2"], "bind": "ipc://in"}, "tcp://"),
        ({"keys": "nowhere"}, "linescan keys"),
    ],
)
def test_access_that_cannot_work_is_refused(rig, camera, cause):
    with pytest.raises(SettingsError, match=cause):
        configure(load_settings(rig.configure(camera)))


def test_the_commands_make_keys_and_use_them_and_tell_no_secret(rig):
    keys, picture = rig.folder / "keys", rig.folder / "a.png"
    made = linescan("keys", keys, "camera")
    secrets = list(keys.glob("*.key_secret"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keys, *secrets)] == [0o700, 0o600, 0o600]
    cv2.imwrite(str(picture), PIXELS)
    rig.spawn({"keys": "keys", "record": {"keep": "always"}})
    sent = linescan("send", picture, "--to", rig.endpoints[0], "--key", keys / "camera.key_secret")
    assert (sent.returncode, until(rig.boxes)) == (0, [SPOT])
    told = (made.stdout + sent.stderr + rig.get("/metrics")[1]).encode()
    rig.stop()
    told += rig.log.encode() + b"".join(p.read_bytes() for p in rig.state.rglob("*") if p.is_file())
    assert not any(zmq.auth.load_certificate(path)[1] in told for path in secrets)


@pytest.mark.parametrize("name", ["camera", "daemon", "../up", ""])
def test_no_key_is_replaced_or_misplaced(key, name):
    before = {path: path.read_bytes() for path in key.parent.iterdir()}
    with pytest.raises(InputError):
        make_keys(key.parent, ["other", name])
    assert {path: path.read_bytes() for path in key.parent.iterdir()} == before


@pytest.mark.parametrize("name", ["camera.key", "daemon.key_secret", "absent", "damaged"])
def test_a_sender_given_the_wrong_file_says_so(key, name):
    (key.parent / "damaged").write_text(f'daemon-key = "{"~" * 40}"\nsecret-key = "{"~" * 40}"')
    with pytest.raises(SettingsError, match=name):
        Sender("ipc://unused", key=key.parent / name)


@pytest.mark.parametrize("fault", ["no key", "foreign key", "deleted key"])
def test_a_refused_sender_is_counted_and_hears_why(rig, key, caplog, fault):
    rig.start({"keys": "keys"})
    folder = rig.folder / ("other" if fault == "foreign key" else "keys")
    [bad] = make_keys(folder, ["bad"])
    bad.with_suffix(".key").unlink()
    for _ in range(2):
        with pytest.raises(LinkError, match=r"refused this sender.*key"):
            send(rig.endpoints[0], None if fault == "no key" else bad, timeout=2)
    until(lambda: rig.metric("peers_refused_total", socket="left") >= 2)
    assert (rig.metric("messages_total"), caplog.text.count("left: refused")) == (0, 1)
    send(rig.endpoints[0], key)
    assert until(rig.boxes) == [SPOT]


def test_a_refused_bridge_gets_in_once_its_key_is_added(rig, key):
    public, warnings = key.with_suffix(".key"), []
    aside = public.rename(rig.folder / "aside")
    endpoint = rig.start({"keys": "keys"}).endpoints[0]
    with Uplink(endpoint, None, lambda _, message: warnings.append(message), key) as uplink:
        until(lambda: uplink.heartbeat() or any("refused" in text for text in warnings))
        aside.rename(public)
        until(lambda: uplink.heartbeat() or rig.metric("messages_total"))


@pytest.mark.parametrize("with_key", [False, True])
def test_only_allowed_addresses_get_in(rig, key, caplog, with_key):
    camera = {"allow": ["127.0.0.2/31"], "keys": "keys" if with_key else None}
    endpoint, key = rig.start(camera).endpoints[0], key if with_key else None
    with pytest.raises(LinkError, match="allow"):
        send(from_host("127.0.0.4", endpoint), key, timeout=5)
    assert "refused 127.0.0.4" in caplog.text
    assert (rig.metric("messages_total"), rig.metric("peers_refused_total")) == (0, 1)
    send(from_host("127.0.0.2", endpoint), key)
    assert until(rig.boxes) == [SPOT]


@pytest.mark.parametrize("guard", [{"keys": "keys"}, {"allow": ["127.0.0.2"]}])
def test_a_peer_too_old_for_a_handshake_does_not_get_in(rig, key, guard):
    port = int(rig.start(guard).endpoints[0].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as old:
        old.sendall(b"\x01\x00" + b"\x0d\x00" + b"twelve bytes")  # ZMTP 1.0: no name, one part.
        with suppress(ConnectionResetError):
            while old.recv(100):
                pass
    assert rig.metric("messages_total") == 0


@pytest.mark.parametrize(
    ("options", "cause"), [([], "--keys"), (["--keys", "nowhere"], "daemon.key_secret")]
)
def test_live_calibration_is_guarded_too(tmp_path, options, cause):
    arguments = ["calibrate", "--out", tmp_path / "c.json", "--live", "tcp://no-such-nic:1"]
    with pytest.raises(SettingsError, match=cause):
        app([*map(str, arguments), *options], standalone_mode=False)


def test_a_connecting_daemon_takes_frames_only_from_a_key(rig, key):
    stranger, camera = rig.socket(zmq.PUSH), rig.socket(zmq.PUSH)
    read_peer_key(key).present_on(camera)
    for end in (stranger, camera):
        end.bind(ANY_PORT)
    common = {"bind": None, "keys": "keys"}
    rig.start(
        common | {"name": "a", "connect": stranger.last_endpoint.decode()},
        common | {"name": "b", "connect": camera.last_endpoint.decode()},
    )
    camera.send_multipart(frame_parts(PIXELS, line=0))
    until(lambda: stranger.poll(0, 0) or rig.metric("peers_refused_total", socket="a") >= 2)
    assert until(rig.boxes) == [SPOT]
    assert (rig.metric("messages_total"), rig.metric("messages_rejected_total")) == (1, 0)


def test_events_go_only_to_subscribers_with_a_key(rig, key, monkeypatch):
    monkeypatch.setenv("LINESCAN_PUBLISH__KEYS", str(key.parent))
    rig.start()
    stranger, subscriber = rig.socket(zmq.SUB), rig.socket(zmq.SUB)
    read_peer_key(key).present_on(subscriber)
    for end in (stranger, subscriber):
        end.subscribe(b"defect")
        end.connect(rig.published)
    until(lambda: send(rig.endpoints[0]) or subscriber.poll(200))
    assert json.loads(subscriber.recv_multipart()[1])["class"] == "spot"
    until(lambda: rig.metric("peers_refused_total", socket="publish"))
    assert not stranger.poll(0)
