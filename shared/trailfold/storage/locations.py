"""From an address to the storage behind it. A cloud's SDK loads only when it is addressed."""

from pathlib import Path

from trailfold.errors import SettingsError, needing_extra
from trailfold.storage.base import Storage
from trailfold.storage.folder import FolderStorage


def open_storage(location: str) -> Storage:
    """The storage rooted at a folder, `s3://bucket/prefix` or `oci://bucket@namespace/prefix`."""
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return FolderStorage(Path(location))
    authority, _, path = rest.partition("/")
    prefix = path if not path or path.endswith("/") else f"{path}/"
    bucket, _, namespace = authority.partition("@")
    if scheme == "s3" and bucket and not namespace:
        with needing_extra("aws"):
            from trailfold.storage.s3 import S3Storage
        return S3Storage(bucket, prefix)
    if scheme == "oci" and bucket and namespace:
        with needing_extra("oci"):
            from trailfold.storage.oci import OciStorage
        return OciStorage(namespace, bucket, prefix)
    raise SettingsError(
        f"this {scheme}:// address is not a bucket's",
        "Give a folder, s3://BUCKET/PREFIX or oci://BUCKET@NAMESPACE/PREFIX",
    )


def open_parent(location: str) -> tuple[Storage, str]:
    """The bucket or folder that holds an object, and the object's name in it."""
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return FolderStorage(Path(location).parent), Path(location).name
    authority, _, name = rest.partition("/")
    return open_storage(f"{scheme}://{authority}"), name
