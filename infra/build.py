"""Builds the Lambda layer or an OCI image's files under dist/, for Arm and x86, without Docker."""

import shutil
import subprocess
import sys
import tomllib
from argparse import ArgumentParser
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from infra.prune import prune
from trailfold.errors import TrailfoldError
from trailfold.local.conda import install

PROJECT = Path(__file__).parents[1]
DIST = PROJECT / "dist"
DRIVERS = PROJECT / "infra" / "jdbc"
PYTHON_VERSION = "3.12"

# Amazon Linux 2023 and Oracle Linux 8 both have it.
_GLIBC_MINOR = 28


class Product(NamedTuple):
    extras: tuple[str, ...]
    folders: dict[str, str]
    """By processor, under dist/. Lambda and Docker each have their own names for them."""
    has_handlers: bool = False
    """All of functions/, as Lambda gets it, with any module that the user has put there."""
    left_out: tuple[str, ...] = ()
    base: str | None = None
    """The product that this one goes on top of. It then holds only the libraries that it adds."""


PRODUCTS = {
    "layer": Product(
        # A Lambda function stages into OCI Object Storage for AIDP.
        extras=("aws", "oci", "aidp", "bigquery"),
        folders={"aarch64": "layer/arm64/python", "x86_64": "layer/x86_64/python"},
        left_out=("fdk", "httptools", "iso8601"),
    ),
    "image": Product(
        extras=("oci", "aidp", "bigquery"),
        folders={"aarch64": "image/arm64", "x86_64": "image/amd64"},
        has_handlers=True,
    ),
    "image-jdbc": Product(
        extras=("jdbc",),
        folders={"aarch64": "image-jdbc/arm64", "x86_64": "image-jdbc/amd64"},
        left_out=("packaging",),
        base="image",
    ),
}


def runtime_python() -> Path:
    """The functions' own version, since bytecode fits no other."""
    python = DIST / f"python{PYTHON_VERSION}" / "bin" / "python"
    if not python.exists():
        install(f"python {PYTHON_VERSION}.*", python.parents[1], "Check the network")
    return python


def build(name: str, processor: str) -> Path:
    product = PRODUCTS[name]
    folder = DIST / product.folders[processor]
    _install_libraries(product, processor, folder)
    if not product.base:
        _copy_code(product, folder)
    for path in (folder, *folder.rglob("*")):
        # A function runs as another user, whatever the builder's umask.
        path.chmod(0o755 if path.is_dir() else 0o644)
    return folder


def unpacked_megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _copy_code(product: Product, folder: Path) -> None:
    copies = {folder / "trailfold": PROJECT / "shared" / "trailfold"}
    if product.has_handlers:
        copies[folder / "handlers"] = PROJECT / "functions"
    for copy, source in copies.items():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    _compile(folder, *copies)


def _requirements(product: Product) -> set[str]:
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in product.extras for line in project["optional-dependencies"][extra]]
    below = _requirements(PRODUCTS[product.base]) if product.base else set()
    return {*project["dependencies"], *extras} - below


def _install_libraries(product: Product, processor: str, folder: Path) -> None:
    """Only if what decides them has changed."""
    inputs = ["pyproject.toml", "constraints.txt", "infra/build.py", "infra/prune.py"]
    digest = sha256(b"".join((PROJECT / name).read_bytes() for name in inputs)).hexdigest()
    stamp = folder / ".libraries"
    if stamp.exists() and stamp.read_text() == digest:
        return
    shutil.rmtree(folder, ignore_errors=True)
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, _GLIBC_MINOR + 1))]
    options = [
        *("--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:"),
        *(f"--platform={tag}_{processor}" for tag in tags),
        f"--python-version={PYTHON_VERSION}",
        f"--constraint={PROJECT / 'constraints.txt'}",
        f"--target={folder}",
    ]
    # Under that Python, since pip judges a requirement's conditions by the one that it runs on.
    pip = [sys.executable, "-m", "pip", f"--python={runtime_python()}", "install"]
    subprocess.run([*pip, *options, *sorted(_requirements(product))], check=True)
    prune(folder, product.left_out)
    _compile(folder, folder)
    stamp.write_text(digest)


def _compile(root: Path, *paths: Path) -> None:
    """A function cannot store bytecode, and a zip file changes the times that would validate it."""
    options = ["-q", "-f", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(root)]
    command = [runtime_python(), "-I", "-m", "compileall", *options, *paths]
    subprocess.run(list(map(str, command)), check=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("product", choices=PRODUCTS)
    chosen = parser.parse_args().product
    if chosen == "image-jdbc" and not any(DRIVERS.glob("*.jar")):
        sys.exit(
            f"There is no jar in {DRIVERS.relative_to(PROJECT)}. "
            "Download the JDBC driver from the cluster's page in AIDP, and unpack it there."
        )
    try:
        for part in filter(None, (PRODUCTS[chosen].base, chosen)):
            for each in PRODUCTS[part].folders:
                built = build(part, each)
                print(f"{built.relative_to(PROJECT)}: {unpacked_megabytes(built):.0f} MB")
    except TrailfoldError as error:
        sys.exit(str(error))
    except subprocess.CalledProcessError:
        sys.exit("The build failed, for the reason above.")
