"""Talking to Kafka: the group, reads and transactions."""
