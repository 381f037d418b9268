"""AWS Secrets Manager."""

from trailfold.cloud.aws_clients import AWS_ERRORS, client
from trailfold.errors import SettingsError


def read_secret(name: str) -> bytes:
    # An ARN can name a secret in another region than the function's.
    region = name.split(":")[3] if name.startswith("arn:") and name.count(":") > 3 else None
    try:
        secret = client("secretsmanager", region).get_secret_value(SecretId=name)
    except AWS_ERRORS as error:
        raise SettingsError(
            f"cannot read the secret {name}: {error}",
            "Check its name, the region, and the right secretsmanager:GetSecretValue",
        ) from None
    return bytes(secret.get("SecretBinary") or secret["SecretString"].encode())
