"""Reading and writing topics in tests."""

from contextlib import closing

from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.messages import BY_TOPIC
from hccp_bus.reader import Reader
from hccp_bus.topics import TopicSpec


def records_of(bus, topic):
    with Reader(bus, TopicSpec(topic)) as reader:
        return list(reader.catch_up())


def messages_of(bus, topic):
    return [codec.decode(record.value, BY_TOPIC[topic], bus.format) for record in records_of(bus, topic)]


def write(bus, topic, messages):
    with closing(clients.producer(bus)) as producer:
        for message in messages:
            producer.send(bus.topic(topic), codec.encode(message, bus.format), message.source.encode()).get()
