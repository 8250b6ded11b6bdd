"""Avro, Protobuf and JSON whose schemas are in a registry with Confluent's interface.

Such a record is a zero byte, its schema's id in four bytes, and its content.
"""

import base64
import http.client
import io
import json
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import fastavro
import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from consumers.clock import SYSTEM_CLOCK, Clock
from hccp_bus.errors import Unreadable
from hccp_engine.errors import InputError

_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 1
# A registry's replica may not know a schema that has only just been registered.
_NEW_SECONDS = 30
_NO_SUCH_SCHEMA = 40403
_MOST_BYTES = 8 << 20
_MOST_SCHEMAS = 10_000
_WELL_KNOWN = ("any", "descriptor", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")

Reader = tuple[str, Callable[[bytes], Any]]


class RegistryDown(Exception):
    """The registry gave no usable answer. That is no fault of the record, which must wait."""


class _NoSuchSchema(Exception):
    pass


class Registry:
    """Args:
    credentials: `user:password`, for basic authentication.
    authority: certificates to trust, in place of the system's.
    """

    def __init__(
        self,
        url: str,
        credentials: str | None = None,
        authority: Path | None = None,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        try:
            parts = urlsplit(url)
            is_plain = parts.scheme in ("http", "https") and parts.hostname and "@" not in parts.netloc
            context = ssl.create_default_context(cafile=authority)
        except ValueError, OSError:
            raise InputError("can't use --schema-registry, or read --schema-registry-ca as PEM") from None
        if not is_plain:
            raise InputError(
                "--schema-registry takes http://HOST:PORT or https://; a password goes in "
                "HCCP_SCHEMA_REGISTRY_AUTH"
            )
        self._url, self._credentials, self._clock = url.rstrip("/"), credentials, clock
        self._opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=context))
        self._readers: dict[int, Reader] = {}
        self._absent: dict[int, float] = {}
        self._down: tuple[float, str] = float("-inf"), ""

    def decode(self, value: bytes, timestamp: int) -> tuple[str, Any]:
        """The format's name and the content of a record with this Kafka timestamp."""
        if len(value) < 5:
            raise Unreadable("malformed", "the record is too short to have a schema's id")
        number = int.from_bytes(value[1:5])
        kind, read = self._readers.get(number) or self._load(number, timestamp)
        try:
            return kind, read(value[5:])
        except Exception as error:  # The decoders raise whatever damaged bytes lead them into.
            raise Unreadable(
                "malformed", f"the record does not fit schema {number}: {error!r:.200}"
            ) from None

    def _load(self, number: int, timestamp: int) -> Reader:
        now = self._clock.monotonic()
        if now < self._down[0] + _RETRY_SECONDS:
            raise RegistryDown(self._down[1])
        if len(self._readers) + len(self._absent) > _MOST_SCHEMAS:
            self._readers, self._absent = {}, {}
        is_new = 0 <= self._clock.now() - timestamp / 1000 < _NEW_SECONDS
        try:
            if is_new or now > self._absent.get(number, float("-inf")) + _NEW_SECONDS:
                self._readers[number] = self._reader(f"schemas/ids/{number}")
                return self._readers[number]
        except _NoSuchSchema:
            self._absent[number] = now
            if is_new:
                self._down = now, f"the schema registry does not know schema {number} yet"
                raise RegistryDown(self._down[1]) from None
        except RegistryDown as error:
            self._down = self._clock.monotonic(), str(error)
            raise
        raise Unreadable("malformed", f"the schema registry has no schema {number}; check --schema-registry")

    def _reader(self, path: str) -> Reader:
        found = self._get(path)
        kind = found.get("schemaType", "AVRO")
        if kind == "JSON":
            return "JSON", msgspec.json.decode
        try:
            if kind == "PROTOBUF":
                pool = descriptor_pool.DescriptorPool()
                return "Protobuf", _protobuf_reader(self._proto_file(pool, "record.proto", path))
            schema = self._avro_schema(found, {})
        except RegistryDown, _NoSuchSchema:
            raise
        except Exception as error:
            raise RegistryDown(f"can't use the schema at {path}: {error!r:.200}") from None
        return "Avro", lambda data: fastavro.schemaless_reader(io.BytesIO(data), schema)

    def _avro_schema(self, found: dict[str, Any], named: dict[str, Any]) -> Any:
        for reference in found.get("references") or ():
            if reference["name"] not in named:
                self._avro_schema(self._get(_path(reference)), named)
        return fastavro.parse_schema(json.loads(found["schema"]), named)

    def _proto_file(self, pool: Any, name: str, path: str) -> Any:
        found = self._get(path, serialized=True)
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(found["schema"], validate=True))
        paths = {reference["name"]: _path(reference) for reference in found.get("references") or ()}
        for needed in file.dependency:
            try:
                pool.FindFileByName(needed)
            except KeyError:
                if needed in paths:
                    self._proto_file(pool, needed, paths[needed])
                else:
                    pool.AddSerializedFile(_built_in(needed))
        file.name = name
        return pool.AddSerializedFile(file.SerializeToString())

    def _get(self, path: str, *, serialized: bool = False) -> dict[str, Any]:
        query = ["format=serialized"] * serialized + ["deleted=true"] * path.startswith("subjects")
        request = urllib.request.Request(f"{self._url}/{path}?{'&'.join(query)}".rstrip("?"))
        if self._credentials:
            request.add_unredirected_header(
                "Authorization", "Basic " + base64.b64encode(self._credentials.encode()).decode()
            )
        try:
            try:
                with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
                    found: dict[str, Any] = msgspec.json.decode(reply.read(_MOST_BYTES), type=dict)
            except urllib.error.HTTPError as error:
                with error:
                    if error.code == 404 and str(_NO_SUCH_SCHEMA).encode() in error.read(1_000):
                        raise _NoSuchSchema from None
                raise
        except (OSError, ValueError, http.client.HTTPException, msgspec.DecodeError) as error:
            raise RegistryDown(f"waiting for the schema registry at {self._url}: {error}") from None
        return found


def _path(reference: dict[str, Any]) -> str:
    return f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"


def _built_in(name: str) -> bytes:
    """A file that registries take as known. Those that aren't Google's own types hold only annotations."""
    for known in _WELL_KNOWN:
        if name == f"google/protobuf/{known}.proto":
            return bytes(import_module(f"google.protobuf.{known}_pb2").DESCRIPTOR.serialized_pb)
    return descriptor_pb2.FileDescriptorProto(name=name).SerializeToString()


def _protobuf_reader(file: Any) -> Callable[[bytes], Any]:
    layout = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)

    def read(data: bytes) -> Any:
        # First comes which of the file's messages this is, as a list of positions written as Avro's longs
        # are.
        stream = io.BytesIO(data)
        count: Any = fastavro.schemaless_reader(stream, "long")
        positions: list[Any] = [fastavro.schemaless_reader(stream, "long") for _ in range(count)] or [0]
        kinds, name = layout.message_type, layout.package
        for position in positions:
            kinds, name = kinds[position].nested_type, f"{name}.{kinds[position].name}".lstrip(".")
        message = message_factory.GetMessageClass(file.pool.FindMessageTypeByName(name)).FromString(
            stream.read()
        )
        # A reading of 0 is not sent at all in proto3.
        return json_format.MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )

    return read
