"""Metrics, health, logs and housekeeping."""
