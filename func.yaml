# The apply function, for the fn command. The timer is the same image with TRAILFOLD_ROLE=merge.
schema_version: 20180708
name: trailfold
version: 0.2.0
runtime: docker
build:
  - make image
memory: 1024
timeout: 300
config:
  TRAILFOLD_ROLE: apply
