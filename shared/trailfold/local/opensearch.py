"""A real OpenSearch on loopback, from conda-forge, that leaves nothing behind but its download."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, build_opener

from trailfold.errors import SettingsError
from trailfold.local.conda import install

VERSION = "2.19.1"

_OLDEST_JAVA = 11
_NEWEST_JAVA = 23
_CHECK_NETWORK = f"Check the network, and that Java {_OLDEST_JAVA} to {_NEWEST_JAVA} is installed"
_START_SECONDS = 180
# Java's optimising compiler takes more time than it saves in a server that runs for minutes.
_FOR_A_SHORT_LIFE = "-Xms1g -Xmx1g -XX:TieredStopAtLevel=1"
_SETTINGS = """\
discovery.type: single-node
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
cluster.routing.allocation.disk.threshold_enabled: false
"""


@contextmanager
def running_opensearch(java_options: str = _FOR_A_SHORT_LIFE) -> Iterator[str]:
    """Gives the server's URL."""
    # The server refuses to run as root, and another user may not be let into root's TMPDIR.
    as_root = os.geteuid() == 0
    with TemporaryDirectory(prefix="trailfold-", dir="/tmp" if as_root else None) as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        home = _prepare_home(root)
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "OPENSEARCH_JAVA_HOME": str(_system_java() or _conda_java(root / "java")),
            "OPENSEARCH_JAVA_OPTS": java_options,
            "OPENSEARCH_TMPDIR": str(home / "tmp"),
        }
        with (root / "output.log").open("wb") as log:
            server = subprocess.Popen(
                [home / "bin" / "opensearch"],
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **(_hand_to_nobody(home) if as_root else {}),
            )
        try:
            yield _await_url(server, home / "logs" / "http.ports", root / "output.log")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _prepare_home(root: Path) -> Path:
    # Its recipe asks for a Java that conda-forge lacks on Arm, so it is installed on its own.
    install(f"opensearch =={VERSION}", root / "server", _CHECK_NETWORK, with_dependencies=False)
    home = root / "server" / "libexec" / "opensearch"
    for folder in ("plugins", "logs", "data", "tmp"):
        (home / folder).mkdir(exist_ok=True)
    # The installed file is a hard link into the download cache.
    (home / "config" / "opensearch.yml").unlink()
    (home / "config" / "opensearch.yml").write_text(_SETTINGS)
    return home


def _system_java() -> Path | None:
    java = shutil.which("java", path=f"{os.environ.get('JAVA_HOME')}/bin") or shutil.which("java")
    if not java:
        return None
    command = [java, "-XshowSettings:properties", "-version"]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    properties = dict(re.findall(r"java\.(home|specification\.version) = (.+)", output))
    version = float(properties.get("specification.version", 0))
    return Path(properties["home"]) if _OLDEST_JAVA <= version <= _NEWEST_JAVA else None


def _conda_java(prefix: Path) -> Path:
    install("openjdk 21.*", prefix, _CHECK_NETWORK)
    return prefix / "lib" / "jvm"


def _hand_to_nobody(home: Path) -> dict[str, Any]:
    nobody = pwd.getpwnam("nobody")
    for folder in (*home.parents[:2], home, *(p for p in home.rglob("*") if p.is_dir())):
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    os.chown(home / "config" / "opensearch.yml", nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _await_url(server: "subprocess.Popen[bytes]", ports: Path, log: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    direct = build_opener(ProxyHandler({}))
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, IndexError):
            url = f"http://{ports.read_text().split()[0]}"
            direct.open(f"{url}/_cluster/health?wait_for_status=yellow", timeout=30).close()
            return url
        time.sleep(0.2)
    last_words = " ".join(log.read_text().splitlines()[-5:])
    raise SettingsError(f"OpenSearch did not start: {last_words}", "Check Java and the free memory")
