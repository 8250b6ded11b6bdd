"""The internal topics and their records."""
