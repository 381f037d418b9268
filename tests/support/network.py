"""What stands between a client and a secured cluster: certificates, and a forward proxy."""

import ipaddress
import select
import socket
import ssl
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

PEM = serialization.Encoding.PEM


class Authority:
    """Issues certificates into a folder, and has Java's keytool make stores of them."""

    def __init__(self, folder):
        self.folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        constraint = x509.BasicConstraints(ca=True, path_length=None)
        self._certificate = self._sign("authority", self._key, constraint)
        (folder / "ca.pem").write_bytes(self._certificate.public_bytes(PEM))

    def _sign(self, name, key, extension):
        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            named("authority"),
            named(name),
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())

    def issue(self, name, address="127.0.0.1"):
        """Writes NAME.pem, and under the password `secret` NAME-locked.pem and NAME.p12."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        certificate = self._sign(name, key, names)
        lock = serialization.BestAvailableEncryption(b"secret")
        for suffix, encryption in (("", serialization.NoEncryption()), ("-locked", lock)):
            private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption)
            (self.folder / f"{name}{suffix}.pem").write_bytes(
                certificate.public_bytes(PEM) + private
            )
        store = pkcs12.serialize_key_and_certificates(
            b"own", key, certificate, [self._certificate], lock
        )
        (self.folder / f"{name}.p12").write_bytes(store)

    def keytool(self, arguments):
        command = ["keytool", *arguments.split(), "-noprompt"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def server_context(self, name="server", *, wants_client=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / f"{name}.pem")
        if wants_client:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self.folder / "ca.pem")
        return context


def _relay(one, other):
    while True:
        buffered = [end for end in (one, other) if getattr(end, "pending", int)()]
        for end in buffered or select.select([one, other], [], [])[0]:
            if not (data := end.recv(65536)):
                return
            (other if end is one else one).sendall(data)


@contextmanager
def forward_proxy(login, tls=None):
    """Gives its URL and the first line of each connection. It connects to loopback only."""
    seen = []

    class Handler(BaseRequestHandler):
        def handle(self):
            client = tls.wrap_socket(self.request, server_side=True) if tls else self.request
            head = b""
            while b"\r\n\r\n" not in head and (more := client.recv(65536)):
                head += more
            method, target, _ = head.decode().split(" ", 2)
            seen.append(f"{method} {target}")
            if f"Proxy-Authorization: Basic {login}\r\n".encode() not in head:
                client.sendall(
                    b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                )
                return
            port = urlsplit(target if "://" in target else f"//{target}").port
            with client, socket.create_connection(("127.0.0.1", port)) as server:
                if method == "CONNECT":
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(head)
                _relay(client, server)

    class Server(ThreadingTCPServer):
        daemon_threads = True

        def handle_error(self, *_):
            """Clients hang up as they like."""

    with Server(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}", seen
        server.shutdown()
