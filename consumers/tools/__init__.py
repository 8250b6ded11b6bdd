"""Commands that read the topics beside the members."""
