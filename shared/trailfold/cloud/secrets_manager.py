"""AWS Secrets Manager."""

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from trailfold.errors import SettingsError


def read_secret(name: str) -> bytes:
    # An ARN can name a secret in another region than the function's.
    region = name.split(":")[3] if name.startswith("arn:") and name.count(":") > 3 else None
    try:
        client = boto3.Session().client(
            "secretsmanager", region_name=region, config=Config(retries={"mode": "standard"})
        )
        secret = client.get_secret_value(SecretId=name)
    except (BotoCoreError, ClientError) as error:
        raise SettingsError(
            f"cannot read the secret {name}: {error}",
            "Check its name, the region, and the right secretsmanager:GetSecretValue",
        ) from None
    return bytes(secret.get("SecretBinary") or secret["SecretString"].encode())
