"""A stand-in for OCI Object Storage and Vault, which have no emulator, for the real SDK."""

import json
import re
import time
from base64 import b64encode
from contextlib import contextmanager
from threading import Lock
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.loopback import serving

NAMESPACE = "tenancy"
PAGE_SIZE = 3


def refusal(status, code):
    return status, {}, json.dumps({"code": code, "message": code}).encode()


class ObjectStorage:
    def __init__(self):
        self.buckets = {}
        self.secrets = {}
        self._lock = Lock()

    def new_bucket(self):
        name = f"bucket-{uuid4().hex[:8]}"
        self.buckets[name] = {}
        return name

    def answer(self, method, path, headers, body):
        if not headers.get("Authorization", "").startswith("Signature "):
            return refusal(401, "NotAuthenticated")
        url = urlsplit(path)
        if url.path.startswith("/20190301/secretbundles/"):
            return self._secret(url.path.rpartition("/")[2])
        bucket, name = re.fullmatch(f"/n/{NAMESPACE}/b/([^/]+)/o(?:/(.+))?", url.path).groups()
        if bucket not in self.buckets:
            return refusal(404, "BucketNotFound")
        with self._lock:
            if name is None:
                return self._list(self.buckets[bucket], dict(parse_qsl(url.query)))
            return self._object(self.buckets[bucket], method, unquote(name), headers, body)

    def _object(self, objects, method, name, headers, body):
        data, etag = objects.get(name, (None, None))
        if method == "PUT":
            if (headers.get("if-none-match") and etag) or headers.get("if-match", etag) != etag:
                return refusal(412, "IfMatchFailed")
            objects[name] = body, uuid4().hex
            return 200, {"etag": objects[name][1]}, b""
        if etag is None:
            return refusal(404, "ObjectNotFound")
        if method == "DELETE":
            del objects[name]
            return 204, {}, b""
        if headers.get("if-match", etag) != etag:
            return refusal(412, "IfMatchFailed")
        start = int(headers.get("range", "0").strip("bytes=-"))
        described = {"etag": etag, "Content-Type": "application/octet-stream"}
        return 206 if start else 200, described, data[start:]

    def _secret(self, ocid):
        if ocid not in self.secrets:
            return refusal(404, "NotAuthorizedOrNotFound")
        content = {"contentType": "BASE64", "content": b64encode(self.secrets[ocid]).decode()}
        return 200, {}, json.dumps({"secretId": ocid, "secretBundleContent": content}).encode()

    def _list(self, objects, query):
        names = sorted(
            name
            for name in objects
            if name.startswith(query.get("prefix", "")) and name >= query.get("start", "")
        )
        sized = "size" in query.get("fields", "")
        page = [
            {"name": n, "size": len(objects[n][0]) if sized else None} for n in names[:PAGE_SIZE]
        ]
        following = names[PAGE_SIZE] if len(names) > PAGE_SIZE else None
        return 200, {}, json.dumps({"objects": page, "nextStartWith": following}).encode()


@contextmanager
def running_object_storage(folder):
    """Its `environment` is a function's: a resource principal, given as files."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    (folder / "key.pem").write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
    )
    now = int(time.time())
    claims = {
        "iat": now,
        "exp": now + 86_400,
        "res_tenant": "t",
        "res_compartment": "c",
        "sub": "f",
    }
    (folder / "token").write_text(jwt.encode(claims, None, algorithm="none"))
    server = ObjectStorage()
    with serving(server.answer) as url:
        server.environment = {
            "TRAILFOLD_OCI_ENDPOINT": url,
            "TRAILFOLD_OCI_VAULT_ENDPOINT": url,
            "OCI_RESOURCE_PRINCIPAL_VERSION": "2.2",
            "OCI_RESOURCE_PRINCIPAL_REGION": "us-ashburn-1",
            "OCI_RESOURCE_PRINCIPAL_RPST": str(folder / "token"),
            "OCI_RESOURCE_PRINCIPAL_PRIVATE_PEM": str(folder / "key.pem"),
        }
        yield server
