"""Python's end of `remoteClient` in drivers.js: bridge.py threads|asyncio URL OPTIONS."""

import asyncio
import json
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import socketio

FLAVOUR, URL = sys.argv[1:3]
OPTIONS = json.loads(sys.argv[3])
NAMESPACE = urlsplit(URL).path or "/"
printing = threading.Lock()


def report(fields: dict[str, Any], *args: Any) -> None:
    line = json.dumps({**fields, "args": args}, default=lambda data: {"$bytes": list(data)})
    with printing:
        print(line, flush=True)


def decode_bytes(value: dict[str, Any]) -> Any:
    return bytes(value["$bytes"]) if "$bytes" in value else value


def drive(client: Any, finish: Callable[[Any], Any]) -> None:
    """Obeys standard input. `finish` waits for the result of a call on the client."""
    for event in OPTIONS["events"]:
        client.on(event, partial(report, {"event": event}), namespace=NAMESPACE)
    finish(
        client.connect(
            URL,
            namespaces=[NAMESPACE],
            transports=OPTIONS.get("transports"),
            auth=OPTIONS.get("auth"),
            wait_timeout=30,
        )
    )
    for line in sys.stdin:
        command = json.loads(line, object_hook=decode_bytes)
        answer = partial(report, {"id": command["id"]}) if "id" in command else None
        if "event" in command:
            args = tuple(command["args"])
            finish(client.emit(command["event"], args, namespace=NAMESPACE, callback=answer))
        elif answer:
            answer(client.transport())


def main() -> None:
    settings = {
        "reconnection_delay": 0.05,
        "reconnection_delay_max": 0.1,
        "randomization_factor": 0,
    }
    if FLAVOUR == "threads":
        drive(socketio.Client(**settings), lambda result: result)
    else:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        drive(
            socketio.AsyncClient(handle_sigint=False, **settings),
            lambda call: asyncio.run_coroutine_threadsafe(call, loop).result(),
        )


if __name__ == "__main__":
    main()
