# One image for both OCI functions. `make image` builds its files, so nothing runs here, and an
# image for either processor builds on any machine.
FROM fnproject/python:3.12
ARG TARGETARCH
# Only BuildKit names the processor. A guess could pack the wrong files.
COPY dist/image/${TARGETARCH:-needs-buildkit} /function
ENV PYTHONPATH=/function/handlers:/function
ENTRYPOINT ["python3.12", "-c", "from fdk.scripts.fdk import main; main()", "/function/handlers/oci_image.py", "handler"]
