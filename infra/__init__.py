"""What deploys trailfold: the builds, and Terraform for OCI."""
