"""New models and settings, beside the old or in their place."""

import signal

from linescan import Sender
from linescan.inference.model import save_model
from tests.rig import until
from tests.toy import spot_model, strip

SPOTTED = strip(256, 64, spots=[(40, 48, 8, 16)])


def test_sighup_loses_no_line_and_a_bad_file_changes_nothing(rig):
    save_model(spot_model().with_spec(name="new"), rig.folder / "new.onnx")
    rig.spawn()
    with Sender(rig.endpoints[0], timeout=60) as sender:

        def reload(answer, camera):
            rig.configure(camera)
            rig.process.send_signal(signal.SIGHUP)
            until(lambda: sender.send(SPOTTED) or answer in rig.log)
            sender.send(SPOTTED)

        reload("no model at", {"model": "absent.onnx"})
        reload("cameras[0].bits needs a restart", {"model": "new.onnx", "bits": 12})
        until(lambda: rig.metric("reload_ok") == 0)
        before = len(until(lambda: rig.events(type="defect")))
        reload("\nreloaded", {"model": "new.onnx"})
    rig.wait_for_lines(sender.line, outcome="inspected")
    models = [event["model"].split("@")[0] for event in rig.events(type="defect")]
    assert (len(models), models[before - 1], models[-1]) == (
        sender.line / 256,
        "spots",
        "new",
    )
    assert (rig.metric("camera_info"), rig.metric("reload_ok")) == (1, 1)
    assert len(until(lambda: rig.events(type="piece"))[0]["setup"]["models"]) == 2


def test_a_shadow_raises_nothing_and_its_disagreements_are_counted(rig):
    save_model(spot_model(threshold=0.95), rig.folder / "strict.onnx")
    save_model(spot_model(threshold=0.1), rig.folder / "lax.onnx")
    rig.start({"name": "a", "shadow": "strict.onnx"}, {"name": "b", "shadow": "lax.onnx"})
    pixels = strip(1024, 64, spots=[(40, 48, 8, 16), (1016, 1024, 8, 16)])
    pixels[400:408, 40:48], pixels[600:608, 40:48] = 200, 160
    for endpoint in rig.endpoints:
        with Sender(endpoint) as sender:
            sender.send(pixels)
    until(lambda: rig.metric("shadow_detections_total") == 7)
    counts = [
        [
            rig.metric("shadow_detections_total", camera=c, agreement=a)
            for a in ("both", "live_only", "shadow_only")
        ]
        for c in "ab"
    ]
    rig.wait_for_lines(2048)
    assert (counts, len(rig.boxes())) == ([[2, 1, 0], [3, 0, 1]], 6)
