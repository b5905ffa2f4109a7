import json
from importlib.util import find_spec

import pytest

from tests.rig import PATIENCE, until
from tests.servers import missing, mosquitto  # noqa: F401 - a fixture


class Consumer:
    """Its session outlasts the broker, so it misses nothing while it connects again."""

    def __init__(self, broker, name, topic):
        from paho.mqtt.client import CallbackAPIVersion, Client

        self.messages, subscribed = [], []
        self.client = client = Client(CallbackAPIVersion.VERSION2, name, clean_session=False)
        client.on_message = lambda _client, _data, message: self.messages.append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", broker.port)
        client.subscribe(topic, qos=1)
        client.loop_start()
        until(lambda: subscribed)

    def publish(self, topic, payload, retain=False):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        self.client.publish(f"linescan/{topic}", payload, 1, retain).wait_for_publish(PATIENCE)

    def texts(self, level):
        return [m.payload.decode() for m in self.messages if m.topic.split("/")[1] == level]

    def values(self, level):
        return [json.loads(text) for text in self.texts(level)]

    def wait_for(self, level, text):
        until(lambda: self.texts(level)[-1:] == [text])


@pytest.fixture
def consume(mosquitto):  # noqa: F811
    if not find_spec("paho"):
        missing("paho-mqtt")
    consumers = []

    def consume(topic="linescan/#"):
        consumers.append(Consumer(mosquitto, f"consumer-{len(consumers)}", topic))
        return consumers[-1]

    yield consume
    for consumer in consumers:
        consumer.client.disconnect()
        consumer.client.loop_stop()
