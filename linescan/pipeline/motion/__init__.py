"""What the encoder and the heartbeats say of motion, checked against the pixels."""
