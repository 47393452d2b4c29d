"""A client for the few calls of the Schema Registry API that a reader needs."""

import json
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import msgspec

from detector.decode.formats.avro_schema import bounded
from detector.decode.record import BadRecord
from detector.decode.settings import InputSettings
from detector.errors import DetectorError, UsageError
from detector.http_client import Client, NoAnswer, UntrustedCertificate

log = logging.getLogger(__name__)

TIMEOUT = 3.0
"""Seconds for one request: short, because a Kafka consumer does not poll meanwhile."""
PAUSE = 1.0
"""Seconds between tries during an outage."""
REMIND_EVERY = 60.0
LARGEST_ANSWER = 2**24
MOST_SCHEMAS = 10_000
UNKNOWN_FOR = 60.0
"""Seconds to believe that an id is unknown. It may be registered later."""
NOT_FOUND = (40401, 40402, 40403)
"""The API's own codes for an unknown subject, version and schema. Any other 404 means a wrong URL."""


NUMBER, GUID, GLOBAL_ID = 0, 1, 2
"""The kinds of id. The first two are Confluent's bytes for them. The last is Apicurio's, and comes only in a header."""
APICURIO_ROOT = "/apis/"
WHOLE = "_whole_message"


class SchemaId(NamedTuple):
    kind: int
    number: int

    def __str__(self) -> str:
        return str(UUID(int=self.number) if self.kind == GUID else self.number)


class Outage(Exception):
    """The registry gave no answer, and may give one later."""


class _Reference(msgspec.Struct):
    subject: str
    version: int | str


class _ArtifactReference(msgspec.Struct, rename="camel"):
    artifact_id: str
    version: str


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


@dataclass(frozen=True)
class Schema:
    kind: str
    avro: Any = None
    """A record whose one field, WHOLE, is the message. fastavro follows references only from a record."""


class Registry:
    """Schemas by id. An id's schema never changes, so each is fetched once."""

    def __init__(self, inputs: InputSettings) -> None:
        if inputs.registry is None:
            raise UsageError("Avro messages need the Schema Registry's URL: set --registry")
        self._url = inputs.registry.rstrip("/")
        headers, login = {"Accept": "application/vnd.schemaregistry.v1+json"}, None
        if inputs.registry_token:
            headers["Authorization"] = f"Bearer {inputs.registry_token.strip()}"
        elif inputs.registry_user:
            login = inputs.registry_user, inputs.registry_password or ""
        try:
            self._client = Client(self._url, TIMEOUT, headers, login, inputs.registry_ca)
            root = self._url.partition(APICURIO_ROOT)[0] + APICURIO_ROOT
            self._apicurio = Client(
                f"{root}registry/v2", TIMEOUT, headers | {"Accept": "*/*"}, login, inputs.registry_ca
            )
        except OSError as error:
            raise UsageError(f"registry_ca: cannot read {inputs.registry_ca}: {error.strerror}") from None
        self._schemas: dict[SchemaId, Schema] = {}
        self._refused: dict[SchemaId, tuple[float, str]] = {}
        self._next_try = 0.0
        self._reminded: float | None = None

    def ready(self, numbers: Iterable[SchemaId]) -> bool:
        """Fetch the schemas that are not at hand. False during an outage."""
        if len(self._schemas) + len(self._refused) > MOST_SCHEMAS:
            self._schemas.clear()
            self._refused.clear()
        return all(self._at_hand(number) or self._try(number) for number in numbers)

    def schema(self, number: SchemaId) -> Schema:
        """The schema, waiting for as long as the registry is down. Raises BadRecord if there is no usable one."""
        while not (self._at_hand(number) or self._try(number)):
            time.sleep(PAUSE)
        if number not in self._schemas:
            raise BadRecord("schema", self._refused[number][1])
        return self._schemas[number]

    def _at_hand(self, number: SchemaId) -> bool:
        return number in self._schemas or (number in self._refused and time.monotonic() < self._refused[number][0])

    def _try(self, number: SchemaId) -> bool:
        if time.monotonic() < self._next_try:
            return False
        try:
            self._schemas[number] = self._fetch(number)
        except BadRecord as error:
            self._refused[number] = (time.monotonic() + UNKNOWN_FOR, f"schema {number} {error.reason}")
        except Outage as outage:
            self._next_try = time.monotonic() + PAUSE
            if self._reminded is None or time.monotonic() > self._reminded + REMIND_EVERY:
                log.warning("Waiting for the Schema Registry at %s, so that no record is lost: %s", self._url, outage)
                self._reminded = time.monotonic()
            return False
        if self._reminded is not None:
            log.info("The Schema Registry answers again.")
            self._reminded = None
        return True

    def _fetch(self, number: SchemaId) -> Schema:
        from fastavro.schema import SchemaParseException, UnknownType

        if number.kind == GLOBAL_ID:
            answer = self._by_global_id(number)
        else:
            answer = self._get(f"/schemas/{'guids' if number.kind == GUID else 'ids'}/{number}")
        if answer.schema_type == "JSON":
            return Schema("JSON")
        if answer.schema_type not in (None, "AVRO"):
            raise BadRecord("schema", f"is {answer.schema_type}; only Avro and JSON are read")
        try:
            named: dict[str, Any] = {}
            field = {"name": WHOLE, "type": self._with_references(answer, named, set())}
            return Schema("AVRO", bounded({"type": "record", "name": WHOLE, "fields": [field]}, named))
        except (SchemaParseException, UnknownType, ValueError, TypeError, KeyError, RecursionError) as error:
            raise BadRecord("schema", f"is not usable Avro: {error}") from None

    def _with_references(self, answer: _Answer, named: dict[str, Any], fetched: set[str]) -> Any:
        """The schema as JSON, once all that it refers to are in `named`."""
        for reference in answer.references or ():
            path = (
                f"/subjects/{quote(reference.subject, safe='')}/versions/{quote(str(reference.version))}?deleted=true"
            )
            if path not in fetched:
                fetched.add(path)
                bounded(self._with_references(self._get(path), named, fetched), named)
        return json.loads(answer.schema)

    def _by_global_id(self, number: SchemaId) -> _Answer:
        """Apicurio's copy of Confluent's API knows no such id, so its own is asked."""
        if APICURIO_ROOT not in self._url:
            raise BadRecord("schema", "is Apicurio's global id, so the registry's URL must end like /apis/ccompat/v7")
        schema = self._body(self._apicurio, f"/ids/globalIds/{number}").decode(errors="replace")
        listed = _decoded(self._body(self._apicurio, f"/ids/globalIds/{number}/references"), list[_ArtifactReference])
        kind = "JSON" if "json-schema.org" in schema else None if schema.lstrip()[:1] in '{["' else "not JSON"
        return _Answer(schema, kind, [_Reference(each.artifact_id, each.version) for each in listed])

    def _get(self, path: str) -> _Answer:
        return _decoded(self._body(self._client, path), _Answer)

    def _body(self, client: Client, path: str) -> bytes:
        try:
            answer = client.request("GET", path, limit=LARGEST_ANSWER, follow_redirects=True)
        except UntrustedCertificate as error:
            raise DetectorError(f"cannot use the Schema Registry at {self._url}: {error}: set registry_ca") from None
        except NoAnswer as error:
            raise Outage(str(error)) from None
        if answer.ok:
            return answer.body
        if answer.status == 404 and (client is self._apicurio or "/guids/" in path):  # older registries have no guids
            raise BadRecord("schema", "is not in the registry")
        raise self._failure(answer.status, answer.body)

    def _failure(self, status: int, body: bytes) -> Exception:
        if status >= 500 or status in (408, 429):
            return Outage(f"HTTP status {status}")
        if status in (401, 403):
            remedy = "check registry_user and registry_password, or registry_token"
            return DetectorError(f"the Schema Registry at {self._url} refused the login ({status}): {remedy}")
        if status == 404 and any(b"%d" % code in body for code in NOT_FOUND):
            return BadRecord("schema", "is not in the registry, or refers to one that is not")
        return DetectorError(f"{self._url} answered with HTTP status {status}: is it a Schema Registry's URL?")


def _decoded(body: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError as error:
        raise Outage(str(error)) from None
