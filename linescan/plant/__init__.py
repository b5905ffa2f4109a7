"""What a plant is sent: events on ZeroMQ and MQTT, and the alarm."""
