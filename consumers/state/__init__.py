"""What a member holds in memory, and how it is rebuilt and handed over."""
