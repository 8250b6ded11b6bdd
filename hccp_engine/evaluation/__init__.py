"""Playing a table through a monitor, and judging the result."""
