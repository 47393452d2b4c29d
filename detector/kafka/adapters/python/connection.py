"""How kafka-python's clients are configured and built, and what their errors mean."""

import logging
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError, UsageError
from detector.kafka.adapters import common
from detector.kafka.port import Interrupted, OutOfRange
from detector.kafka.tokens import Tokens

LASTING = (
    errors.CorruptRecordError,
    errors.GroupMaxSizeReachedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidConfigurationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)
"""Failures that trying again will not cure."""
LOGIN_FAILURES = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


def _keep_last_answer(transport: Any) -> None:
    """A broker refuses a login and hangs up. If both come in one read, the library drops the refusal and tries again.

    With this it takes the answer first, and finds the socket closed at its next read.
    """
    receive = transport._sock_recv

    def receive_answer_first(self: Any) -> tuple[bytes, Exception | None]:
        data, error = receive(self)
        return data, None if data else error

    transport._sock_recv = receive_answer_first


_keep_last_answer(KafkaTCPTransport)
_keep_last_answer(KafkaSSLTransport)


class FailureLog(logging.Handler):
    """The library tries to connect until its time is up, even with a refused password, and only logs the cause."""

    cause = "no answer"

    def emit(self, record: logging.LogRecord) -> None:
        if not str(record.msg).startswith("Bootstrap connection"):
            return
        for failure in record.args or ():
            if isinstance(failure, LOGIN_FAILURES):
                raise failure  # out of the library's loop, before the retries lock the account
            if isinstance(failure, Exception) and not isinstance(failure, errors.KafkaTimeoutError):
                self.cause = str(failure).rpartition("Error: ")[2]


class TokenProvider(AbstractTokenProvider):
    def __init__(self, settings: KafkaSettings) -> None:
        self.tokens, self._extensions = Tokens(settings), settings.extensions

    def token(self) -> str:
        try:
            return self.tokens.current()[0]
        except DetectorError as error:  # on the library's own thread, which tries the connection again
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


class Connection:
    def __init__(self, brokers: str, settings: KafkaSettings) -> None:
        self.brokers, self.settings = brokers, settings
        _require_known("options", settings.options, KafkaAdminClient, KafkaConsumer, KafkaProducer)
        _require_known("consumer_options", settings.consumer_options, KafkaConsumer)
        _require_known("producer_options", settings.producer_options, KafkaProducer)
        self._has_logged_in = False
        self._provider = TokenProvider(settings) if settings.sasl == "OAUTHBEARER" else None
        self._defaults = {
            "client_id": common.CLIENT_ID,
            "bootstrap_timeout_ms": common.milliseconds(settings.timeout),
            "request_timeout_ms": common.milliseconds(settings.timeout),
            "retry_backoff_ms": common.BACKOFF_MS,
            "reconnect_backoff_max_ms": common.RECONNECT_MAX_MS,
            "metadata_max_age_ms": common.METADATA_AGE_MS,
            "connections_max_idle_ms": common.IDLE_MS,
            "metrics_enabled": False,
            "allow_auto_create_topics": False,
            "security_protocol": settings.protocol,
            "ssl_cafile": settings.ca_file,
            "ssl_certfile": settings.cert_file,
            "ssl_keyfile": settings.key_file,
            "ssl_password": settings.key_password(),
            "sasl_mechanism": settings.sasl,
            "sasl_plain_username": settings.username,
            "sasl_plain_password": settings.password(),
            "sasl_oauth_token_provider": self._provider,
        }

    def build(self, kind: Any, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        """A connected client of the library's class `kind`."""
        if self._provider:
            self._provider.tokens.current()
        own = {KafkaConsumer: self.settings.consumer_options, KafkaProducer: self.settings.producer_options}
        given = self.settings.options | own.get(kind, {})
        options = common.merge({**self._defaults, **defaults}, given, {"bootstrap_servers": self.brokers, **fixed})
        known = {name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG}
        failures, logger = FailureLog(), logging.getLogger("kafka.net.manager")
        logger.addHandler(failures)
        try:
            with self.errors(f"connect to {self.brokers}"):
                client, self._has_logged_in = kind(**known), True
                return client
        except Interrupted:
            raise common.unreachable(self.brokers, self.settings, failures.cause) from None
        except (TypeError, ValueError, ssl.SSLError) as error:
            raise UsageError(f"kafka-python refused its settings: {error}") from None
        finally:
            logger.removeHandler(failures)

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Raise the port's errors in place of the library's. `doing` completes "cannot ..."."""
        try:
            yield
        except LOGIN_FAILURES:
            raise common.login_refused(self.brokers, self.settings, self._has_logged_in) from None
        except errors.AuthorizationError as error:
            raise common.not_permitted(doing, str(error.message)) from None
        except errors.FencedInstanceIdError:
            raise common.instance_taken(self.settings) from None
        except errors.KafkaConfigurationError as error:
            raise UsageError(f"kafka-python refused its settings: {error}") from None
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            raise OutOfRange(f"cannot {doing}: {error}") from error
        except LASTING as error:
            raise DetectorError(f"cannot {doing}: {error}") from error
        except errors.KafkaError as error:
            raise Interrupted(f"cannot {doing}: {error}") from error


def _require_known(section: str, options: Mapping[str, Any], *kinds: Any) -> None:
    """The library's own complaint would show the value, which may be a secret."""
    for name in options:
        if not any(name in kind.DEFAULT_CONFIG for kind in kinds):
            raise UsageError(f"kafka.{section}: kafka-python has no option {name}")
