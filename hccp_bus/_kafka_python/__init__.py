"""Everything that reaches into kafka-python's private names. tests/bus/test_kafka_python.py guards each."""
