"""How confluent-kafka's clients are configured and built, and what their errors mean."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError, UsageError
from detector.kafka.adapters import common
from detector.kafka.port import Interrupted, OutOfRange
from detector.kafka.tokens import Tokens

LASTING = {
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.GROUP_MAX_SIZE_REACHED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.POLICY_VIOLATION,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.UNSUPPORTED_VERSION,
}
"""Failures that trying again will not cure."""


class Connection:
    def __init__(self, brokers: str, settings: KafkaSettings) -> None:
        self.brokers, self.settings = brokers, settings
        self.last_failure: KafkaError | None = None
        """The library reports a failed connection to a callback, and lets the request time out."""
        defaults = {
            "client.id": common.CLIENT_ID,
            "retry.backoff.ms": common.BACKOFF_MS,
            "reconnect.backoff.max.ms": common.RECONNECT_MAX_MS,
            "topic.metadata.refresh.interval.ms": common.METADATA_AGE_MS,
            "socket.nagle.disable": True,
            "socket.keepalive.enable": True,
            "connections.max.idle.ms": common.IDLE_MS,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "security.protocol": settings.protocol,
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.cert_file,
            "ssl.key.location": settings.key_file or settings.cert_file,
            "ssl.key.password": settings.key_password(),
            "sasl.mechanism": settings.sasl,
        }
        self._tokens = tokens = Tokens(settings) if settings.sasl == "OAUTHBEARER" else None
        if tokens:
            defaults["oauth_cb"] = partial(_token, tokens, settings)
        else:
            defaults |= {"sasl.username": settings.username, "sasl.password": settings.password()}
        self._defaults = {name: value for name, value in defaults.items() if value is not None}

    def build(self, kind: Any, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        """A client of the library's class `kind`. It connects in the background."""
        if self._tokens:
            self._tokens.current()
        own = {Consumer: self.settings.consumer_options, Producer: self.settings.producer_options}
        given = self.settings.options | own.get(kind, {})
        always = {"bootstrap.servers": self.brokers, "error_cb": self._note, "logger": logging.getLogger("librdkafka")}
        try:
            client = kind(common.merge({**self._defaults, **defaults}, given, {**always, **fixed}))
        except KafkaException as error:
            raise UsageError(f"confluent-kafka refused its settings: {error.args[0].str()}") from None
        if self._tokens:
            with self.errors("log in"):
                client.poll(0)  # some versions ask for the first token only here, and connect to nothing before
        return client

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_failure = error

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Raise the port's errors in place of the library's. `doing` completes "cannot ..."."""
        try:
            yield
        except KafkaException as error:
            raise self.translate(error.args[0], doing) from error
        except TimeoutError:
            raise Interrupted(f"cannot {doing}: no answer in {self.settings.timeout:g} s") from None
        except SystemError as error:  # the library goes on calling our callbacks with a fatal error pending
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if not isinstance(cause, KafkaException):
                raise
            raise self.translate(cause.args[0], doing) from cause

    def translate(self, error: KafkaError, doing: str) -> DetectorError:
        if error.code() == KafkaError._AUTHENTICATION:
            return common.login_refused(self.brokers, self.settings, has_logged_in=True)
        if error.name().endswith("AUTHORIZATION_FAILED"):
            return common.not_permitted(doing, error.name())
        if error.code() == KafkaError.FENCED_INSTANCE_ID or "Static consumer fenced" in error.str():
            return common.instance_taken(self.settings)
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            return OutOfRange(f"cannot {doing}: {error.str()}")
        return (DetectorError if error.code() in LASTING else Interrupted)(f"cannot {doing}: {error.str()}")


def _token(tokens: Tokens, settings: KafkaSettings, _: str | None) -> tuple[str, float, str, dict[str, str]]:
    """If it raises, the library asks again after ten seconds, and the call that it was served in raises too."""
    return *tokens.current(), settings.username or common.CLIENT_ID, settings.extensions
