"""One small interface over a local folder, S3 and OCI Object Storage."""
