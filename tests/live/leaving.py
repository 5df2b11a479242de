"""A client that leaves."""

import json
from collections.abc import Callable

from client import connect, send
from engines import wait_until
from proxies import Proxy
from wire import Json


def leave_stream(proxy: Proxy, path: str, request: Json, lines: int = 12) -> tuple[Json, list[Json]]:
    """Reads so many lines of a stream and leaves. Gives the record, and the documents that were read."""
    connection = connect(proxy.port)
    request_id = send(connection, "POST", path, json.dumps(request | {"stream": True}).encode())
    with connection.getresponse() as response:
        assert response.status == 200, response.read()
        read = [response.readline().removeprefix(b"data: ") for _ in range(lines)]
    connection.close()
    return proxy.record(request_id), [json.loads(line) for line in read if line.startswith(b"{")]


def leave_whole(proxy: Proxy, path: str, request: Json, is_at_work: Callable[[], object]) -> Json:
    """Leaves while the engine works on a request that is not streamed. Gives the record."""
    connection = connect(proxy.port)
    request_id = send(connection, "POST", path, json.dumps(request).encode())
    wait_until("the engine to take the request up", is_at_work)
    connection.close()
    return proxy.record(request_id)
