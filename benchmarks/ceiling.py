"""The ceiling of any tool that sends one action per change: posting them, already encoded."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from opensearchpy.helpers import expand_action

from benchmarks.stock import actions

_CONNECTIONS = 2
_REQUEST_ACTIONS = 5000


def encode_requests(folder: Path) -> list[list[bytes]]:
    """The bodies for each connection. A key keeps to one, so that its changes stay in order."""
    lanes: list[list[str]] = [[] for _ in range(_CONNECTIONS)]
    for action in actions(folder):
        parts = filter(None, expand_action(action))
        lines = "".join(json.dumps(part, separators=(",", ":")) + "\n" for part in parts)
        lanes[int(action["_id"]) % _CONNECTIONS].append(lines)
    return [
        [
            "".join(lane[at : at + _REQUEST_ACTIONS]).encode()
            for at in range(0, len(lane), _REQUEST_ACTIONS)
        ]
        for lane in lanes
    ]


def post_requests(url: str, lanes: list[list[bytes]]) -> None:
    def post(bodies: list[bytes]) -> None:
        with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
            for body in bodies:
                headers = {"Content-Type": "application/x-ndjson"}
                connection.request("POST", "/_bulk?filter_path=errors", body, headers)
                if json.load(connection.getresponse())["errors"]:
                    raise RuntimeError("an action failed")

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(pool.map(post, lanes))
