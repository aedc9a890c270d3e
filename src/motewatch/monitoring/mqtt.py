"""Reports from an MQTT broker, and alerts back to it."""

import hashlib
import os
import queue
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from motewatch.core.errors import MotewatchError, describe
from motewatch.monitoring.options import REPORTS_TOPIC, MqttOptions

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_ANSWER_SECONDS = 10
_MOST_MESSAGE_BYTES = 2**22
_MOST_UNSENT = 60_000  # message ids have 16 bits


class Connection:
    """A lasting session at QoS 1: the broker keeps what is sent while this end is away, and a report is
    acknowledged only once it is sure to be judged. Credentials come from the environment alone, so that they stay
    out of arguments and logs."""

    def __init__(self, options: MqttOptions, on_event: Callable[[str], None]) -> None:
        self.inbox: queue.Queue[bytes | Exception | None] = queue.Queue(20_000)
        self._alerts_topic, self._on_event = options["alerts_topic"], on_event
        self._answered, self._stopping = threading.Event(), False
        self._refusal: str | None = None
        self._offered = self._confirmed = self._bytes_in = 0
        scheme, self._host, port, self._topic = _parse(options["mqtt"] or "", self._alerts_topic)
        self._address = f"{self._host}:{port}"
        identity = hashlib.sha256(f"{socket.gethostname()} {self._topic} {self._alerts_topic}".encode()).hexdigest()
        client_id = options["client_id"] or f"motewatch-{identity[:12]}"
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, clean_session=False, manual_ack=True
        )
        client.on_connect, client.on_subscribe, client.on_disconnect = self._connected, self._subscribed, self._lost
        client.on_message, client.on_publish = self._received, self._published
        client.on_socket_open = lambda _, __, link: link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
        client.reconnect_delay_set(1, 10)
        client.max_queued_messages_set(_MOST_UNSENT)
        try:
            self._secure(scheme, options)
            client.connect(self._host, port)
        except (OSError, ValueError) as error:
            raise MotewatchError(
                f"Cannot connect to the broker at {self._address}: {describe(error)}.", "mqtt"
            ) from None
        client.loop_start()
        if not self._answered.wait(_ANSWER_SECONDS) or self._refusal:
            self.close()
            raise MotewatchError(f"The broker at {self._address} {self._refusal or 'did not answer as MQTT'}.", "mqtt")

    def stop_accepting(self) -> None:
        self._stopping = True

    def publish(self, line: bytes) -> None:
        self._offered += 1
        self._client.publish(self._alerts_topic, line, qos=1)

    def close(self) -> int:
        """Wait while alerts still go out, then leave. Returns how many the broker never confirmed."""
        self._stopping, confirmed, deadline = True, -1, 0.0
        while self._confirmed < self._offered:
            if self._confirmed > confirmed:
                confirmed, deadline = self._confirmed, time.monotonic() + _ANSWER_SECONDS
            elif time.monotonic() > deadline:
                break
            time.sleep(0.01)
        self._client.disconnect()
        self._client.loop_stop()
        return self._offered - self._confirmed

    def _secure(self, scheme: str, options: MqttOptions) -> None:
        username, password = os.environ.get("MOTEWATCH_MQTT_USERNAME"), os.environ.get("MOTEWATCH_MQTT_PASSWORD")
        if scheme == "mqtts":
            context = ssl.create_default_context(cafile=options["ca_file"])
            if options["cert_file"] is not None:
                context.load_cert_chain(options["cert_file"], options["key_file"])
            self._client.tls_set_context(context)
        elif options["ca_file"] or options["cert_file"]:
            raise MotewatchError("certificates need a URL that begins with mqtts://")
        elif password and self._host not in ("localhost", "127.0.0.1", "::1") and not options["allow_plain_password"]:
            raise MotewatchError(
                "the password would cross the network unencrypted. Use mqtts://, or `allow_plain_password`"
            )
        if username is not None:
            self._client.username_pw_set(username, password)

    def _connected(self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._refuse(
                f"refused the connection ({reason}). Check MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD"
            )
        else:
            client.subscribe(self._topic, qos=1)

    def _subscribed(self, client: paho.Client, _: Any, message_id: int, reasons: list[Any], properties: Any) -> None:
        if reasons[0].is_failure:
            self._refuse(f"refused the topic {self._topic!r}")
        else:
            self._on_event(f"Listening to {self._topic} at {self._address}")
            self._answered.set()

    def _refuse(self, cause: str) -> None:
        if self._answered.is_set() and not self._refusal:
            self._on_event(f"The broker {cause}; trying again")
        else:
            self._refusal = cause
            self._answered.set()

    def _lost(self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if self._answered.is_set() and not self._stopping and not self._refusal:
            self._on_event("Lost the broker; trying again")

    def _received(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        if message.topic != self._alerts_topic:  # a wildcard may match our own alerts
            payload = bytes(message.payload)
            if payload.startswith((b"{\n", b"{\r\n", b"[\n", b"[\r\n")):  # one indented value
                payload = payload.replace(b"\n", b" ")
            self._bytes_in = len(payload) + (0 if self.inbox.empty() else self._bytes_in)
            while (
                self.inbox.full() or (self._bytes_in > _MOST_MESSAGE_BYTES and not self.inbox.empty())
            ) and not self._stopping:
                time.sleep(0.002)
            if self._stopping:
                return
            self.inbox.put(payload if payload.endswith(b"\n") else payload + b"\n")
        client.ack(message.mid, message.qos)

    def _published(self, *_: Any) -> None:
        self._confirmed += 1


def _parse(address: str, alerts_topic: str) -> tuple[str, str, int, str]:
    """No message repeats the URL, in case it holds a secret."""
    if "@" in address:
        raise MotewatchError(
            "Other users can see a command's arguments, so the URL may not hold credentials. "
            "Set MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD.",
            "mqtt",
        )
    if not alerts_topic or {"#", "+"} & set(alerts_topic):
        raise MotewatchError("The topic for alerts must be one topic, with no wildcard.", "alerts_topic")
    try:
        url = urlsplit(address.replace("#", "%23"))
        port = url.port or _PORTS[url.scheme]
        topic = unquote(url.path[1:]) or REPORTS_TOPIC
        if url.scheme in _PORTS and url.hostname and re.fullmatch(r"((\+|[^/+#]*)/)*(#|\+|[^/+#]*)", topic):
            return url.scheme, url.hostname, port, topic
    except (KeyError, ValueError):
        pass
    raise MotewatchError("The broker's URL must be like mqtt://host:1883/topic or mqtts://host/topic.", "mqtt")
