"""Injects faults, and ends TLS, between trailfold and a real OpenSearch."""

from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from tests.support.loopback import serving


@dataclass
class Call:
    upstream: str
    method: str
    path: str
    headers: dict
    body: bytes

    def forward(self, body=None):
        with closing(HTTPConnection(self.upstream.removeprefix("http://"))) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request(self.method, self.path, body or self.body, headers)
            reply = connection.getresponse()
            return reply.status, {}, reply.read()


class Proxy:
    def __init__(self, upstream):
        self.upstream = upstream
        self.calls = []
        self._rules = []

    def on(self, path_part, respond, times=1):
        """Let `respond(call)` answer the next requests whose path holds `path_part`."""
        self._rules.append([path_part, respond, times])

    def heal(self):
        self._rules.clear()

    def sent(self, path_part):
        return [call for call in self.calls if path_part in call.path]

    def answer(self, method, path, headers, body):
        # Through a forward proxy, a request names the whole URL.
        path = path if path.startswith("/") else "/" + path.split("/", 3)[3]
        call = Call(self.upstream, method, path, headers, body)
        self.calls.append(call)
        for rule in self._rules:
            if rule[0] in path and rule[2] > 0:
                rule[2] -= 1
                return rule[1](call)
        return call.forward()


@contextmanager
def running_proxy(upstream, tls=None):
    proxy = Proxy(upstream)
    with serving(proxy.answer, tls) as proxy.url:
        yield proxy


def row_writes(search):
    return f"/{search.index}/_bulk"


def refuse(status):
    return lambda call: (status, {}, b"{}")


def lose_reply(call):
    call.forward()
