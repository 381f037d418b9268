"""Clients of AWS's services. botocore alone starts sooner than boto3 does."""

from functools import cache
from threading import Lock
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

AWS_ERRORS = (BotoCoreError, ClientError)

_session = cache(Session)
# A client can be shared between threads, and the session that makes it cannot.
_making = Lock()


@cache
def client(service: str, region: str | None = None) -> Any:
    config = Config(retries={"mode": "standard"}, connect_timeout=10)
    with _making:
        return _session().create_client(service, region_name=region, config=config)
