"""Signs requests for Amazon OpenSearch Service, with the function's or the user's credentials."""

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError
from botocore.session import Session

from trailfold.errors import SettingsError


class Signer:
    def __init__(self, region: str) -> None:
        self._region = region
        self._session = Session()

    def signed(self, method: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        request = AWSRequest(method, url, headers, body)
        try:
            # Asked for each time, since a role's credentials expire.
            credentials = self._session.get_credentials()
            frozen = credentials and credentials.get_frozen_credentials()
            SigV4Auth(frozen, "es", self._region).add_auth(request)
        except BotoCoreError as error:
            raise SettingsError(
                f"cannot sign for OpenSearch: {error}", "Give the function a role, or set AWS keys"
            ) from None
        return dict(request.headers)
