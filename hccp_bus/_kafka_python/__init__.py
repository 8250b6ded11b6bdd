"""Everything that reaches into kafka-python's private names."""
