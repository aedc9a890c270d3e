"""The options that `watch` and `serve` share."""

from typing import Annotated, TypedDict

from motewatch.core.errors import MotewatchError, require_extra
from motewatch.core.files import PathLike
from motewatch.core.options import Option, defaults

REPORTS_TOPIC = "motewatch/reports"
TIMEOUT = 10.0  # seconds of silence after which an open round is judged


class MqttOptions(TypedDict, total=False):
    mqtt: Annotated[
        str | None,
        Option(
            f"The broker to take reports from, as mqtt[s]://host[:port][/topic]; the usual topic is {REPORTS_TOPIC}. "
            "Credentials come from MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD. This needs the mqtt extra.",
            default=None,
        ),
    ]
    alerts_topic: Annotated[str, Option("The topic on which alerts are published.", default="motewatch/alerts")]
    client_id: Annotated[
        str | None,
        Option("The session's name at the broker. By default it follows from the machine and topics.", default=None),
    ]
    ca_file: Annotated[PathLike | None, Option("Certificates to trust, in place of the system's.", default=None)]
    cert_file: Annotated[PathLike | None, Option("This client's certificate, if the broker wants one.", default=None)]
    key_file: Annotated[PathLike | None, Option("That certificate's key, if it has a file of its own.", default=None)]
    allow_plain_password: Annotated[bool, Option("Send the password to another machine without TLS.", default=False)]


def uses_broker(options: MqttOptions) -> bool:
    """Refuses an option that would have no effect."""
    given = [name for name, value in options.items() if value != defaults(MqttOptions)[name]]
    for name in given:
        if (needed := "cert_file" if name == "key_file" else "mqtt") not in given:
            raise MotewatchError(f"`{name}` does nothing without `{needed}`.", name)
    if given:
        require_extra("mqtt")
    return bool(given)
