"""Incidents: when one opens and closes, and why."""
