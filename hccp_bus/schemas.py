"""The JSON Schemas of the public topics, made from the classes that validate their messages."""

from typing import Any

from msgspec.json import schema

from hccp_bus.desk.messages import DESK_MESSAGES
from hccp_bus.messages import BY_TOPIC

MESSAGES = BY_TOPIC | DESK_MESSAGES


def json_schema(topic: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema(MESSAGES[topic])
