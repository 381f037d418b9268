"""The OpenSearch target."""
