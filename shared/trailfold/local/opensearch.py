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
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from trailfold.errors import SettingsError
from trailfold.local.conda import install

VERSION = "2.19.1"

_OLDEST_JAVA = 11
_NEWEST_JAVA = 23
_CHECK_NETWORK = f"Check the network, and that Java {_OLDEST_JAVA} to {_NEWEST_JAVA} is installed"
_START_SECONDS = 180
# Java's optimising compiler and its concurrent collector take more time than they save in a server
# that runs for minutes. Without that compiler, Java would keep too little room for compiled code.
_FOR_A_SHORT_LIFE = (
    "-Xms1g -Xmx1g -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m "
    "-XX:-UseG1GC -XX:+UseSerialGC -XX:-AlwaysPreTouch"
)
_SETTINGS = """\
discovery.type: single-node
network.host: 127.0.0.1
transport.port: 0
node.portsfile: true
cluster.routing.allocation.disk.threshold_enabled: false
"""


class Node:
    """One that is killed can be started again, on the same data and port."""

    def __init__(self, root: Path, java_options: str) -> None:
        self.url = ""
        self._home = _prepare_home(root)
        self._log = root / "output.log"
        self._environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "OPENSEARCH_JAVA_HOME": str(_system_java() or _conda_java(root / "java")),
            "OPENSEARCH_JAVA_OPTS": java_options,
            "OPENSEARCH_TMPDIR": str(self._home / "tmp"),
        }
        self._user = _hand_to_nobody(self._home) if os.geteuid() == 0 else {}
        self._server: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Returns once every index can be used."""
        ports = self._home / "logs" / "http.ports"
        ports.unlink(missing_ok=True)
        with self._log.open("wb") as log:
            self._server = subprocess.Popen(
                [self._home / "bin" / "opensearch", f"-Ehttp.port={urlsplit(self.url).port or 0}"],
                cwd=self._home,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._user,
            )
        self.url = _await_url(self._server, ports, self._log)

    def kill(self) -> None:
        if self._server:
            with suppress(ProcessLookupError):
                os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()
            self._server = None


@contextmanager
def running_node(java_options: str = _FOR_A_SHORT_LIFE) -> Iterator[Node]:
    # The server refuses to run as root, and another user may not be let into root's TMPDIR.
    with TemporaryDirectory(prefix="trailfold-", dir="/tmp" if os.geteuid() == 0 else None) as root:
        Path(root).chmod(0o755)
        node = Node(Path(root), java_options)
        try:
            node.start()
            yield node
        finally:
            node.kill()


@contextmanager
def running_opensearch(java_options: str = _FOR_A_SHORT_LIFE) -> Iterator[str]:
    """Gives the server's URL."""
    with running_node(java_options) as node:
        yield node.url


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
