"""TLS, passwords, and settings that cannot work."""

import subprocess

import pytest

from linescan.core.errors import SettingsError
from linescan.settings.config import configure
from linescan.settings.file import load_settings
from tests.rig import until
from tests.servers import program

PASSWORD = "0123.50"  # It must not be taken for a number.


@pytest.fixture
def secured(rig, mosquitto, consume):
    """Settings that reach a broker which asks for a certificate and a password."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    for command in (
        [program("openssl"), *request.split()],
        [program("mosquitto_passwd"), "-c", "-b", "users", "mill", PASSWORD],
    ):
        subprocess.run(command, cwd=mosquitto.folder, check=True, capture_output=True)
    tls = ("cafile cert.pem", "certfile cert.pem", "keyfile key.pem", "require_certificate true")
    mosquitto.start(*tls, "password_file users", "allow_anonymous false")
    (rig.folder / "password").write_text(f"{PASSWORD}\r\n")
    return {
        "broker": f"mqtts://127.0.0.1:{mosquitto.port}",
        "ca_file": "mosquitto/cert.pem",
        "cert_file": "mosquitto/cert.pem",
        "key_file": "mosquitto/key.pem",
        "username": "mill",
        "password_file": "password",
    }


@pytest.mark.parametrize("way", ["file", "environment", "unverified"])
def test_tls_and_a_password_let_the_daemon_in(rig, secured, monkeypatch, caplog, way):
    caplog.set_level("DEBUG")
    if way == "environment":
        del secured["password_file"]
        monkeypatch.setenv("LINESCAN_MQTT__PASSWORD", PASSWORD)
    if way == "unverified":
        del secured["ca_file"]
        secured["verify"] = False
    rig.start(mqtt=secured)
    until(lambda: rig.metric("mqtt_connected"))
    assert PASSWORD not in caplog.text + rig.get("/metrics")[1] + repr(load_settings(rig.config))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("issuer", "verify failed"), ("name", "mismatch"), ("password", "refused to let us in")],
)
def test_a_doubtful_broker_or_a_wrong_password_is_logged(rig, secured, caplog, fault, cause):
    if fault == "issuer":
        del secured["ca_file"]
    elif fault == "name":
        secured["broker"] = secured["broker"].replace("127.0.0.1", "localhost")
    else:
        (rig.folder / "password").write_text("hunter2")
    rig.start(mqtt=secured)
    until(lambda: cause in caplog.text)
    assert (rig.metric("mqtt_connected"), "hunter2" in caplog.text) == (0, False)


@pytest.mark.parametrize(
    ("mqtt", "cause"),
    [
        ({"broker": "127.0.0.1:1883"}, "mqtts://"),
        ({"broker": "mqtt://127.0.0.1:99999"}, "mqtts://"),
        ({"broker": "mqtt://mill:hunter2@127.0.0.1"}, "password_file"),
        ({"username": "mill", "password": "hunter2"}, "LINESCAN_MQTT__PASSWORD"),
        ({"password_file": "absent"}, "username"),
        ({"username": "mill", "password_file": "absent"}, "cannot read"),
        ({"topic": "mill/#"}, "topic"),
        ({"broker": "mqtt://127.0.0.1", "ca_file": "grey.onnx"}, "mqtts://"),
        ({"ca_file": "grey.onnx"}, "no PEM"),
        ({"cert_file": "grey.onnx"}, "PEM certificate"),
        ({"tpoic": "a"}, "did you mean topic"),
        ("mqtt://mill:hunter2@127.0.0.1", "mqtt"),
    ],
)
def test_bad_settings_are_named_and_tell_no_password(rig, mqtt, cause):
    table = {"broker": "mqtts://127.0.0.1"} | mqtt if isinstance(mqtt, dict) else mqtt
    with pytest.raises(SettingsError, match=cause) as refusal:
        configure(load_settings(rig.configure(mqtt=table)))
    assert "hunter2" not in str(refusal.value)
