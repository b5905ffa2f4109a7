"""What threads share: a bounded queue, their health, and a log that cannot flood."""
