"""A real daemon under real monitoring, with the shipped files: only times and addresses differ."""

import json
import re
import socket
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Event, Thread
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np

from linescan.acquire.transport.sender import Sender
from tests.deploy.shipped import DEPLOY
from tests.rig import PATIENCE, Rig, until
from tests.servers import Mosquitto, Server
from tests.toy import strip

HASTE = 20
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

_STEEL = strip(256, 64, spots=[(100, 108, 24, 32)])
_DARK = np.zeros_like(_STEEL)
SCENES = {
    "lit": lambda sender: sender.send(_STEEL),
    "dark": lambda sender: sender.send(_DARK),
    "running": lambda sender: (sender.heartbeat(moving=True), sender.send(_STEEL)),
    "standing": lambda sender: sender.heartbeat(moving=False),
    "standing unlit": lambda sender: (sender.heartbeat(moving=False), sender.send(_DARK)),
    "unplugged": lambda sender: sender.heartbeat(),  # What the bridge sends with no camera.
}


def _adapt(name, folder, addresses):
    """Copy a shipped file, with its times shortened and its addresses on loopback."""

    def shorten(match):
        return f"{max(1000 * int(match[1]) * _SECONDS[match[2]] // HASTE, 500)}ms"

    text = (DEPLOY / "prometheus" / name).read_text()
    text = re.sub(r"(?:(?<=\[)|(?<=: ))(\d+)([smhd])\b", shorten, text)
    for shipped, local in addresses.items():
        text = text.replace(shipped, local)
    assert ".example" not in text
    (folder / name).write_text(text)
    return name


class Monitor(Server):
    def __init__(self, name, folder):
        folder.mkdir()
        super().__init__(name, folder)
        self._claim = socket.socket()  # Until it starts, nothing else may take its port.
        self._claim.bind(("127.0.0.1", 0))
        self.port = self._claim.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def serve(self, config, addresses, *options):
        config = _adapt(config, self.folder, addresses)
        self._claim.close()
        self.run(f"--config.file={config}", f"--web.listen-address={self.address}", *options)
        until(self._is_ready)
        return self

    def stop(self):
        self._claim.close()
        super().stop()

    def get(self, path):
        with _DIRECT.open(f"http://{self.address}{path}", timeout=PATIENCE) as response:
            return response.read()

    def _is_ready(self):
        try:
            return self.get("/-/ready")
        except urllib.error.HTTPError as error:
            return error.close()


class Prometheus(Monitor):
    def __init__(self, folder):
        super().__init__("prometheus", folder)

    def start(self, config, addresses, *options):
        _adapt("rules.yml", self.folder, {})
        store = "--storage.tsdb.path=data", "--storage.remote.flush-deadline=1s"
        return self.serve(config, addresses, *store, *options)

    def history(self, query):
        """Each series of the last few minutes, as its labels and its (time, value) pairs."""
        now = time.time()
        asked = urlencode({"query": query, "start": now - 300, "end": now, "step": 0.5})
        found = json.loads(self.get(f"/api/v1/query_range?{asked}"))["data"]["result"]
        return [(one["metric"], [(at, float(v)) for at, v in one["values"]]) for one in found]


@contextmanager
def _webhook():
    """Give its address, and the alerts that it has been told of, each with its receiver."""
    told = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            told.extend(alert | {"receiver": body["receiver"]} for alert in body["alerts"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", told
        finally:
            server.shutdown()


@contextmanager
def _cameras(scenes, endpoints):
    """Each plays the scene that `scenes` names for it at the moment."""
    stopping = Event()

    def play():
        senders = dict(zip(scenes, (Sender(end, drop=True) for end in endpoints), strict=True))
        while not stopping.wait(0.1):
            for camera, sender in senders.items():
                SCENES[scenes[camera]](sender)
        for sender in senders.values():
            sender.close()

    thread = Thread(target=play)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@contextmanager
def running_plant(folder):
    """`train` forwards to `depot`, which has yet to be started."""
    broker, alertmanager = Mosquitto(folder), Monitor("prometheus-alertmanager", folder / "alerts")
    prometheus, train, depot = (Prometheus(folder / name) for name in ("plant", "train", "depot"))
    rig, scenes = Rig(folder), {"plain": "lit", "stopping": "running", "failing": "standing"}
    with ExitStack() as stack:
        for server in (broker, alertmanager, depot, prometheus, train):
            stack.callback(server.stop)
        stack.callback(rig.close)
        webhook, told = stack.enter_context(_webhook())
        rig.start(*({"name": name} for name in scenes), mqtt={"broker": broker.start().url})
        stack.enter_context(_cameras(scenes, rig.endpoints))
        receivers = dict.fromkeys(("https://pager.example", "https://tickets.example"), webhook)
        alone = "--storage.path=data", "--cluster.listen-address="
        alertmanager.serve("alertmanager.yml", receivers, *alone)
        addresses = {
            "127.0.0.1:9478": rig.url.removeprefix("http://"),
            "127.0.0.1:9093": alertmanager.address,
            "https://depot.example": f"http://{depot.address}",
        }
        prometheus.start("prometheus.yml", addresses)
        train.start("train.yml", {'"127.0.0.1:9093"': ""} | addresses)  # It pages nobody.
        yield SimpleNamespace(
            rig=rig, scenes=scenes, told=told, prometheus=prometheus, train=train, depot=depot
        )
