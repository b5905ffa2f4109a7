"""A real daemon on loopback, in this process or in its own, and ways to talk to it."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request

import msgspec
import numpy as np
import zmq
from prometheus_client.parser import text_string_to_metric_families

from linescan.daemon.daemon import Daemon
from linescan.inference.model import save_model
from linescan.settings.file import load_settings
from linescan.store.query import Query
from linescan.store.reader import StoreReader
from tests.toy import spot_model

ANY_PORT = "tcp://127.0.0.1:*"
PATIENCE = int(os.environ.get("PATIENCE", "60"))
COMMAND = [sys.executable, "-m", "linescan"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def linescan(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def printed(*arguments):
    result = linescan(*arguments)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def without(events, *keys):
    return [{key: value for key, value in event.items() if key not in keys} for event in events]


def by_id(events):
    return {event["id"]: event for event in events}


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def frame_parts(pixels, **header):
    header = {"shape": pixels.shape, "type": pixels.dtype.name, "stream": "s"} | header
    return [json.dumps(header).encode(), np.ascontiguousarray(pixels).tobytes()]


def control_parts(kind, **header):
    return [json.dumps({"control": kind, "stream": "s"} | header).encode()]


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value)


class Rig:
    def __init__(self, folder):
        self.folder, self.config = folder, folder / "linescan.toml"
        self.state = folder / "state"
        self.daemon = self.process = None
        self._context, self._sockets = zmq.Context(), []
        save_model(spot_model(), folder / "grey.onnx")
        save_model(spot_model(("red", "blue")), folder / "red-blue.onnx")

    def configure(self, *cameras, **keys):
        text = "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())
        text += f'[http]\nlisten = "127.0.0.1:0"\n[publish]\nbind = "{ANY_PORT}"\n'
        for camera in cameras or [{}]:
            keys = {"name": "left", "model": "grey.onnx", "bind": ANY_PORT} | camera
            pairs = (
                f"{key} = {_toml(value)}\n" for key, value in keys.items() if value is not None
            )
            text += "[[cameras]]\n" + "".join(pairs)
        self.config.write_text(text)
        return self.config

    def start(self, *cameras, **keys):
        self.daemon = Daemon(load_settings(self.configure(*cameras, **keys))).__enter__()
        self.url, self.published = self.daemon.url, self.daemon.events_endpoint
        self.endpoints = [end for ends in self.daemon.endpoints.values() for end in ends]
        return self

    def spawn(self, *cameras, env=None, **keys):
        with (self.folder / "log").open("w") as log:
            command = [*COMMAND, "run", "--config", self.configure(*cameras, **keys)]
            self.process = subprocess.Popen(command, stderr=log, env=env)
        until(lambda: "ready" in self.log or self.process.poll() is not None)
        *self.endpoints, self.published = re.findall(r"(?:tcp|ipc)://[^\s,]+", self.log)
        self.url = re.search(r"http://[\d.:]+", self.log)[0]
        return self

    def stop(self):
        """Give the exit status, where there is one."""
        daemon, process, self.daemon, self.process = self.daemon, self.process, None, None
        if daemon:
            daemon.__exit__()
        if process:
            process.terminate()
        return process and process.wait(PATIENCE)

    def close(self):
        self._context.destroy(linger=0)
        self.stop()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def socket(self, kind):
        socket = self._context.socket(kind)
        socket.rcvtimeo = socket.sndtimeo = PATIENCE * 1000
        self._sockets.append(socket)
        return socket

    def pusher(self, index=0):
        socket = self.socket(zmq.PUSH)
        socket.connect(self.endpoints[index])
        return socket

    def subscriber(self):
        socket = self.socket(zmq.SUB)
        socket.subscribe(b"")
        with socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor:
            socket.connect(self.published)
            assert monitor.poll(PATIENCE * 1000)
            socket.disable_monitor()
        time.sleep(0.3)  # Nothing tells a subscriber that its subscription has arrived.
        return socket

    def post(self, path, body):
        return self.get(path, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def get(self, path, body=None, headers=None):
        request = urllib.request.Request(self.url + path, body, headers or {})
        try:
            with _DIRECT.open(request, timeout=PATIENCE) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        values = [
            sample.value
            for sample in self.samples()
            if sample.name == f"linescan_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"no series {name} {labels}"
        return sum(values)

    def wait_for_lines(self, count, **labels):
        until(lambda: self.metric("lines_total", **labels) >= count)

    def events(self, **query):
        with StoreReader(self.state) as store:
            return json.loads(msgspec.json.encode(list(store.events(Query(**query)))))

    def boxes(self):
        return [(*event["lines"], *event["columns"]) for event in self.events(type="defect")]

    def gaps(self):
        return [(event["reason"], *event["lines"]) for event in self.events(type="gap")]
