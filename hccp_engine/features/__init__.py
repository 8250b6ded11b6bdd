"""What the forest sees of a sample."""
