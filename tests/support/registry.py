"""A stand-in for a schema registry: the few calls of Confluent's interface that its clients make."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = unquote(re.match(r"/subjects/([^/?]+)", self.path)[1])
        schemas = self.server.schemas
        if not any(each["schema"] == schema["schema"] for each in schemas):
            schemas.append(schema | {"id": len(schemas) + 1, "subject": subject, "version": 1})
        self.reply(200, next(each for each in schemas if each["schema"] == schema["schema"]))

    def do_GET(self):
        self.server.asked.append(self.headers["Authorization"])
        path = unquote(self.path.partition("?")[0])
        paths = "/schemas/ids/{id}", "/subjects/{subject}/versions/{version}"
        found = [each for each in self.server.schemas if path in (form.format(**each) for form in paths)]
        if self.server.status != 200:
            self.reply(self.server.status, {"error_code": self.server.status})
        elif not found:
            self.reply(404, {"error_code": 40403, "message": "Schema not found"})
        elif found[0].get("schemaType") == "PROTOBUF" and "format=serialized" not in self.path:
            self.reply(200, found[0] | {"schema": 'syntax = "proto3";'})
        else:
            self.reply(200, found[0])

    def reply(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


@contextmanager
def schema_registry():
    """The server, with its `url`. Set its `status` to make it fail."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.asked, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def avro_serializer(url, schema):
    """confluent-kafka's own, as a function from a map to a record's value."""
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroSerializer
    from confluent_kafka.serialization import SerializationContext

    serializer = AvroSerializer(SchemaRegistryClient({"url": url}), json.dumps(schema), conf=TOPIC_NAMES)
    return lambda content: serializer(content, SerializationContext("raw", "value"))


TOPIC_NAMES = {"subject.name.strategy.type": "TOPIC"}
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "device", "type": "string"},
        {"name": "tag", "type": "string"},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "value", "type": ["null", "double"]},
    ],
}
