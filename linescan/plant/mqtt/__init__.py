"""Events, an alarm and notices over MQTT: see docs/mqtt.md."""
