"""`hccp ingest`: from a plant's own topics to samples."""
