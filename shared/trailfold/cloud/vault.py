"""OCI Vault."""

from base64 import b64decode

import oci

from trailfold.cloud.oci_clients import OCI_ERRORS, describe_error, new_client
from trailfold.errors import SettingsError


def read_vault_secret(ocid: str) -> bytes:
    try:
        bundle = new_client(oci.secrets.SecretsClient).get_secret_bundle(ocid).data
    except OCI_ERRORS as error:
        raise SettingsError(
            f"cannot read the secret {ocid}: {describe_error(error)}",
            "Check its OCID, and that the policy allows `read secret-bundles`",
        ) from None
    return b64decode(bundle.secret_bundle_content.content)
