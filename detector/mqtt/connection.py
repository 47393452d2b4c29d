"""One connection to a broker, driven by its caller's thread. The only importer of paho.

A packet id means something only on the connection that gave it, so a connection is never made again: it is replaced.
"""

import select
import socket
import ssl
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from detector.config.mqtt import Broker, MqttSettings
from detector.errors import DetectorError, UsageError

QOS = 1
"""At QoS 2, paho would keep a message's state in memory alone."""
RECEIVE_MAXIMUM = 2**15
"""Messages that may be on their way. With Mosquitto's own limit of 20, a burst fills its queue and is dropped.

A resent one is known by its packet id, so this is well short of the 65,535 after which ids repeat.
"""
KEEPALIVE_SECONDS = 20
LONGEST_TEXT = 65_535
BATCH_MESSAGES, BATCH_BYTES, BATCH_SECONDS = 8192, 2**23, 0.2
LINGER_SECONDS = 0.002
"""A batch goes on while messages come this close together."""
WAIT_SECONDS = 0.1
PROBE = "detector/no/such/subscription"
UNSUPPORTED_VERSION = 0x84
NOT_PASSING = {UNSUPPORTED_VERSION, 0x85, 0x86, 0x87, 0x8A, 0x8C}
"""The reason codes for a wrong version, client id or login, and for a ban."""


class Lost(DetectorError):
    """The broker is out of reach, which may pass."""


class Denied(Lost):
    """The broker or its certificate said no. Only a change of settings, here or there, will mend it."""

    code: int | None = None


class Received(NamedTuple):
    topic: str
    payload: bytes
    time: int
    """Of its arrival, in nanoseconds."""
    packet: int
    """The id to acknowledge, or 0 if it was published at QoS 0."""
    is_resent: bool
    is_retained: bool
    """It is not news, but the broker's last value for the topic, which every subscription is sent again."""


def new_client_id() -> str:
    """Every broker must accept 23 letters and digits."""
    return "detector" + uuid.uuid4().hex[:15]


class Flight(NamedTuple):
    """Messages that wait for their acknowledgements at the same time. A broker limits their count, or their size."""

    messages: int = 0
    size: int = 0


class Terms(NamedTuple):
    """What the broker is to keep for a client."""

    client_id: str
    expiry: float = 0
    """Seconds for which the session outlasts a lost connection."""
    resume: bool = False
    lasting: bool = False
    """It also outlasts a clean end. MQTT 3.1.1 has no expiry, so there only such a session is kept at all."""


def connect(
    broker: Broker, settings: MqttSettings, terms: Terms | None = None, stopped: Callable[[], bool] = bool
) -> "Connection":
    """Raises Lost. By default under a new client id, for which nothing is kept."""
    arguments = (broker, settings, terms or Terms(new_client_id()), stopped)
    try:
        return Connection(*arguments, is_v5=settings.version != "3.1.1")
    except Denied as error:
        if error.code != UNSUPPORTED_VERSION or settings.version != "auto":
            raise
    return Connection(*arguments, is_v5=False)


class Connection:
    def __init__(
        self, broker: Broker, settings: MqttSettings, terms: Terms, stopped: Callable[[], bool], is_v5: bool
    ) -> None:
        self._terms = terms
        self._broker, self._timeout, self._stopped, self.is_v5 = broker, settings.timeout, stopped, is_v5
        self._messages: list[Received] = []
        self._size, self._heard_at = 0, time.monotonic()
        self._awaited: dict[int, float] = {}
        """When each request was sent that has no answer yet. 0 is the connection's own."""
        self._failure: Lost | None = None
        self._filters: Sequence[str] = ()
        self.resumed = False
        """The broker had kept a session for this client id."""
        self.granted: list[int] = []
        """The QoS of each filter, once the broker has confirmed the subscription."""
        self.was_quiet = False
        """No message came between the last probe and its answer, so the broker then had none for us."""
        self._flight: Flight | None = None
        """What came since the last probe. A broker may answer first, and send its backlog just after."""
        self._largest = Flight()
        """Of any one batch, so the broker's limits are no lower."""
        self._client = client = _Client(
            CallbackAPIVersion.VERSION2,
            terms.client_id,
            clean_session=None if is_v5 else not terms.lasting,
            protocol=paho.MQTTv5 if is_v5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.connect_timeout, client.take = settings.timeout, self._take
        client.on_connect, client.on_disconnect, client.on_message = self._on_connect, self._on_close, self._on_message
        client.on_subscribe, client.on_unsubscribe = self._on_subscribe, self._on_answer
        client.on_publish = self._on_publish
        if login := settings.login():
            _require_sendable(*login)
            client.username_pw_set(*login)
        if trust := _tls_context(broker, settings):
            client.tls_set_context(trust)
        self._open()

    def __str__(self) -> str:
        return f"MQTT {'5' if self.is_v5 else '3.1.1'}"

    @property
    def is_answered(self) -> bool:
        """Whether the broker has answered every request."""
        return not self._awaited

    @property
    def had_room(self) -> bool:
        """Whether the broker could have sent twice as much as it did, from the last probe to its answer's batch.

        A backlog would have filled that room, so there was none. Acknowledge all that was read before a probe.
        """
        flight, most = self._flight, self._largest
        return flight is not None and 2 * flight.messages <= most.messages and 2 * flight.size <= most.size

    def subscribe(self, filters: Sequence[str]) -> None:
        self._filters = filters
        self._await(self._client.subscribe([(name, SubscribeOptions(QOS) if self.is_v5 else QOS) for name in filters]))  # type: ignore[arg-type]

    def unsubscribe(self, filters: Sequence[str]) -> None:
        self._await(self._client.unsubscribe(list(filters)))

    def probe(self) -> None:
        """Ask for an answer that changes nothing. paho sends no ping on request, and gives no word of one's answer."""
        self.was_quiet, self._flight = True, Flight()
        self.unsubscribe([PROBE])
        if isinstance(sock := self._client.socket(), socket.socket):
            with suppress(OSError):  # the next read finds a broken socket
                for no_delay in (True, False):  # send it now: TCP would hold it back until the next message had come
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, no_delay)

    def publish(self, topic: str, payload: bytes) -> None:
        sent = self._client.publish(topic, payload, QOS)
        self._await((sent.rc, sent.mid))

    def acknowledge(self, packets: Iterable[int]) -> None:
        for packet in packets:
            self._client.ack(packet, QOS)

    def read(self, seconds: float) -> list[Received]:
        """A batch of messages, or none if none came in this time. Raises Lost, once all that came has been given."""
        messages, deadline = self._messages, time.monotonic() + seconds
        while not (messages or self._failure) and self._turn(deadline - time.monotonic()):
            pass
        deadline = time.monotonic() + BATCH_SECONDS
        while 0 < (count := len(messages)) < BATCH_MESSAGES and self._size < BATCH_BYTES and not self._failure:
            self._client.loop_read()
            if len(messages) == count and (time.monotonic() > deadline or not self._turn(LINGER_SECONDS)):
                break
        if messages:
            self._heard_at = time.monotonic()
            sizes = [len(message.payload) for message in messages if message.packet]
            self._largest = Flight(max(self._largest.messages, len(sizes)), max(self._largest.size, sum(sizes)))
            if self._flight is not None:
                self._flight = Flight(self._flight.messages + len(sizes), self._flight.size + sum(sizes))
        else:
            self._check()
        self._messages, self._size = [], 0
        return messages

    def settle(self) -> None:
        """Wait for the answer to every request. Raises Lost."""
        while self._awaited and not self._stopped():
            self._turn(WAIT_SECONDS)
            self._check()

    def close(self) -> None:
        """Closing a socket with unread bytes resets it, and the broker may then miss the last acknowledgements."""
        if not self._failure and 0 not in self._awaited:
            self.probe()
            deadline = time.monotonic() + 1
            while self._awaited and not self._failure and time.monotonic() < deadline:
                self._turn(WAIT_SECONDS)
            farewell = Properties(PacketTypes.DISCONNECT)
            farewell.SessionExpiryInterval = 0
            self._client.disconnect(properties=farewell if self.is_v5 and not self._terms.lasting else None)
        if sock := self._client.socket():
            sock.close()

    def _open(self) -> None:
        """In MQTT 5, `clean_start=False` alone keeps nothing: a session lasts only for its expiry interval."""
        options: dict[str, Any] = {}
        if self.is_v5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum, properties.SessionExpiryInterval = RECEIVE_MAXIMUM, int(self._terms.expiry)
            options = {"clean_start": not self._terms.resume, "properties": properties}
        self._awaited[0] = time.monotonic()
        try:
            self._client.connect(self._broker.host.strip("[]"), self._broker.port, KEEPALIVE_SECONDS, **options)
        except ssl.SSLCertVerificationError as error:
            remedy = "mqtt.ca_file names a private authority"
            raise Denied(
                f"the certificate of {self._broker} is not trusted ({error.verify_message}); {remedy}"
            ) from None
        except OSError as error:
            raise Lost(f"cannot reach {self._broker}: {error.strerror or error}") from None
        try:
            self.settle()
        except Lost:
            self.close()
            raise

    def _await(self, request: tuple[int, int | None]) -> None:
        if request[1] is not None:
            self._awaited[request[1]] = time.monotonic()

    def _turn(self, seconds: float) -> bool:
        """Wait for the socket, and handle one packet. Says whether anything came."""
        sock: Any = self._client.socket()
        if sock is None:
            self._failure = self._failure or Lost(f"the connection to {self._broker} was lost")
            return False
        is_decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending() > 0
        writers = [sock] if self._client.want_write() else []
        readable, writable, _ = select.select([sock], writers, [], 0 if is_decrypted else max(0.0, seconds))
        if writable:
            self._client.loop_write()
        if readable or is_decrypted:
            self._heard_at = time.monotonic()
            self._client.loop_read()
        self._client.loop_misc()
        return bool(readable or is_decrypted)

    def _check(self) -> None:
        """A broker that is frozen, or behind a cut cable, closes nothing."""
        asked_at = next(iter(self._awaited.values()), None)
        if not self._failure and asked_at and time.monotonic() - max(asked_at, self._heard_at) > self._timeout:
            self._failure = Lost(f"{self._broker} has not answered for {self._timeout:g} s")
        if self._failure:
            raise self._failure

    def _on_connect(self, _client: Any, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        self.resumed = flags.session_present
        self._awaited.pop(0, None)
        if reason.is_failure:
            kind = Denied if reason.value in NOT_PASSING else Lost
            self._failure = kind(f"{self._broker} refused the connection: {str(reason).lower()}")
            if isinstance(self._failure, Denied):
                self._failure.code = reason.value

    def _on_close(self, _client: Any, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if 0 in self._awaited:
            wants = "a client certificate" if self._broker.scheme == "mqtts" else "mqtts://"
            text = f"{self._broker} hung up before it answered: it may need {wants}, or mqtt.version: 3.1.1"
        elif flags.is_disconnect_packet_from_server:
            text = f"{self._broker} ended the connection: {str(reason).lower()}"
        else:
            text = f"the connection to {self._broker} was lost"
        self._failure = self._failure or Lost(text)

    def _on_subscribe(self, _client: Any, _data: Any, packet: int, reasons: Any, _properties: Any) -> None:
        self._awaited.pop(packet, None)
        for name, reason in zip(self._filters, reasons, strict=False):
            if reason.is_failure:
                self._failure = Denied(f"{self._broker} refused the subscription to {name}: {str(reason).lower()}")
                return
        self.granted = [reason.value for reason in reasons]

    def _on_publish(self, _client: Any, _data: Any, packet: int, reason: Any, _properties: Any) -> None:
        self._awaited.pop(packet, None)
        if reason.is_failure:
            self._failure = Denied(f"{self._broker} refused a message: {str(reason).lower()}")

    def _on_answer(self, _client: Any, _data: Any, packet: int, _reasons: Any, _properties: Any) -> None:
        self._awaited.pop(packet, None)

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        self._take(message.topic, bytes(message.payload), message.mid, message.dup, message.retain)

    def _take(self, topic: str, payload: bytes, packet: int, is_resent: bool, is_retained: bool) -> None:
        if self._awaited:
            self.was_quiet = False
        self._size += len(payload)
        self._messages.append(Received(topic, payload, time.time_ns(), packet, is_resent, is_retained))


class _Client(paho.Client):
    """Unpacks MQTT 5 messages itself, and passes over their properties, which a run does not use.

    paho's parsing of them takes longer than all else in a run. It also hangs up on some that brokers pass on, such as
    text with a byte order mark, and the broker would resend that message for ever.
    """

    take: Callable[[str, bytes, int, bool, bool], None]

    def _handle_publish(self) -> MQTTErrorCode:
        flags, body = self._in_packet["command"], bytes(self._in_packet["packet"])
        if (qos := flags >> 1 & 3) > QOS or self.protocol != paho.MQTTv5:
            return super()._handle_publish()
        topic_end = 2 + int.from_bytes(body[:2])
        id_end = topic_end + 2 * qos  # a message at QoS 0 has no packet id
        topic, packet = body[2:topic_end].decode(errors="replace"), int.from_bytes(body[topic_end:id_end])
        self.take(topic, body[_past_properties(body, id_end) :], packet, bool(flags & 8), bool(flags & 1))
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _past_properties(body: bytes, start: int) -> int:
    """Their length comes first, in up to four bytes of seven bits, lowest first. An eighth bit says more follow."""
    length = size = 0
    for size, byte in enumerate(body[start : start + 4], 1):
        length |= (byte & 127) << 7 * (size - 1)
        if byte < 128:
            break
    return start + size + length


def _require_sendable(username: str, password: str | None) -> None:
    """A flag or a variable may hold bytes that are not UTF-8."""
    with suppress(UnicodeError):
        if max(len(username.encode()), len((password or "").encode())) <= LONGEST_TEXT:
            return
    raise UsageError(f"mqtt.username and its password must be UTF-8 text of at most {LONGEST_TEXT:,} bytes")


def _tls_context(broker: Broker, settings: MqttSettings) -> ssl.SSLContext | None:
    """It checks the broker's certificate and name. The files are read for each connection, so they may be renewed."""
    if broker.scheme != "mqtts":
        if settings.ca_file or settings.cert_file:
            raise UsageError("mqtt.ca_file and mqtt.cert_file need an mqtts:// address")
        return None
    try:
        what = f"mqtt.ca_file {settings.ca_file}"
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            what = f"mqtt.cert_file {settings.cert_file} with its key and key_password"
            context.load_cert_chain(settings.cert_file, settings.key_file, settings.key_password or "")
    except OSError as error:
        raise UsageError(f"cannot load {what}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"cannot load {what}: a setting is too long, or is not UTF-8 text") from None
    return context
