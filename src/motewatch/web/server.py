"""Starting the server."""

import os
import socket
from collections.abc import Callable, Sequence
from typing import Any

from motewatch.api.model_files import load_model
from motewatch.core.errors import MotewatchError, check_count, describe, require_extra
from motewatch.core.files import PathLike
from motewatch.learning.model import Model

_SHORTEST_TOKEN = 16


def serve(
    models: Model | PathLike | Sequence[Model | PathLike] = (),
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    replay: PathLike | None = None,
    mqtt: str | None = None,
    on_event: Callable[[str], None] = lambda event: None,
    **broker: Any,
) -> None:
    """Serve the page and the API until interrupted. Beyond loopback, MOTEWATCH_TOKEN must hold a token.

    `models` may be a predictor, a detector or both. `broker` takes the MQTT options of `watch`.
    """
    require_extra("web")
    import uvicorn

    from motewatch.core.tables import read_table
    from motewatch.web.app import create_app
    from motewatch.web.guard import is_loopback
    from motewatch.web.monitor import Monitor

    token = os.environ.get("MOTEWATCH_TOKEN") or None
    if not is_loopback(host) and len(token or "") < _SHORTEST_TOKEN:
        raise MotewatchError(
            f"To listen on {host}, set MOTEWATCH_TOKEN to a secret of {_SHORTEST_TOKEN} characters or more."
        )
    loaded = list(map(load_model, [models] if isinstance(models, Model | str | os.PathLike) else models))
    by_kind = {"detector" if model.kind == "detector" else "predictor": model for model in loaded}
    if len(by_kind) < len(loaded):
        raise MotewatchError("Give at most one detector and one predictor.")
    if (mqtt or replay) and "detector" not in by_kind:
        raise MotewatchError("--mqtt and --replay need a detector. Name one with --model.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, check_count("port", port, 0, 65535)), family=family)
    except OSError as error:
        raise MotewatchError(f"Cannot listen on {host} port {port}: {describe(error)}. Try another --port.") from error

    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        monitor = Monitor(by_kind.get("detector"))
        if mqtt is not None:
            monitor.follow(mqtt, **broker)
        if replay is not None:
            monitor.replay(os.fspath(replay), read_table(replay).frame)
        app = create_app(by_kind, monitor, token, not is_loopback(host))
        on_event(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=3)).run(
            [listener]
        )
