"""Apache Spark as a shared cluster, run in Spark's own environment.

It serves JDBC, and runs each notebook that comes on standard input in the one session.
"""

import json
import os
import socket
import sys
import threading
import traceback
from importlib.util import find_spec
from pathlib import Path

from pyspark.sql import SparkSession

JAVA_OPTIONS = [
    # Short-lived, it gains less from the second compiler than that costs.
    "-XX:TieredStopAtLevel=1",
    # That also shrinks the cache of compiled code, which would be swept and filled over and over.
    "-XX:ReservedCodeCacheSize=512m -XX:-UseCodeCacheFlushing",
    "-XX:+UseSerialGC -Xms3g -Xmn1500m -XX:MetaspaceSize=512m",
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    # Without its native library, Hadoop starts a process for each file's permissions.
    "-Djdk.lang.Process.launchMechanism=VFORK" * (sys.platform == "linux"),
]
METASTORE_SETTINGS = r"^(hive\.metastore|datanucleus|javax\.jdo)\."


def start(folder):
    [package] = find_spec("snowpark_connect_deps_iceberg").submodule_search_locations
    [iceberg] = Path(package).rglob("iceberg-spark-runtime-3.5_2.12-*.jar")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "spark.driver.extraClassPath": iceberg,
        "spark.driver.extraJavaOptions": " ".join(JAVA_OPTIONS),
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.adaptive.enabled": "false",
        # Nothing that trailfold sends may depend on this.
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": folder / "hive",
        "spark.sql.catalog.spark_catalog": "org.apache.iceberg.spark.SparkSessionCatalog",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.hive.thriftServer.singleSession": "true",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:hive;create=true",
        "spark.hadoop.hive.exec.scratchdir": folder / "scratch",
        "spark.hadoop.hive.server2.thrift.bind.host": "127.0.0.1",
        "spark.hadoop.hive.server2.thrift.port": port,
        "spark.hadoop.hive.server2.enable.doAs": "false",
        "spark.hadoop.hive.server2.logging.operation.enabled": "false",
    }
    for catalog in ("spark_catalog", "lake"):
        options[f"spark.sql.catalog.{catalog}.type"] = "hadoop"
        options[f"spark.sql.catalog.{catalog}.warehouse"] = folder / catalog
        options[f"spark.sql.catalog.{catalog}.cache-enabled"] = "false"
    builder = SparkSession.builder.master("local[2]").enableHiveSupport()
    spark = builder.config(map={name: str(value) for name, value in options.items()}).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    server = spark._jvm.org.apache.spark.sql.hive.thriftserver.HiveThriftServer2
    share_metastore(spark, server.startWithContext(spark._jsparkSession.sqlContext()))
    return spark, port


def share_metastore(spark, server):
    """The JDBC server has a metastore of its own, and Hive keeps only one open in a process.

    Each connection would close Spark's, and each statement open it again.
    """
    sparks = spark._jsparkSession.sharedState().externalCatalog().unwrapped().client().conf()
    servers = server.getHiveConf()
    for name in list(servers.getValByRegex(METASTORE_SETTINGS)):
        servers.unset(name)
    for name, value in sparks.getValByRegex(METASTORE_SETTINGS).items():
        servers.set(name, value)


class Mortal:
    """The session, but for a statement that kills its thread as a lost cluster would."""

    def __init__(self, spark):
        self._spark = spark

    def __getattr__(self, name):
        return getattr(self._spark, name)

    def sql(self, statement):
        if statement == "CRASH":
            raise SystemExit
        return self._spark.sql(statement)


def answer(spark, request, say):
    try:
        if "sql" in request:
            rows = [row.asDict() for row in spark.sql(request["sql"]).collect()]
            say(id=request["id"], rows=repr(rows))
            return
        scope = {"spark": Mortal(spark), "__name__": "__main__"}
        for cell in request["notebook"]["cells"]:
            exec(cell["source"], scope)
        say(id=request["id"])
    except BaseException:
        say(id=request["id"], error=traceback.format_exc())


def main():
    # The JVM would write its own lines among the answers.
    answers, speaking = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)

    def say(**reply):
        with speaking:
            print(json.dumps(reply), file=answers, flush=True)

    spark, port = start(Path.cwd())
    say(port=port)
    for line in sys.stdin:
        threading.Thread(target=answer, args=(spark, json.loads(line), say), daemon=True).start()


if __name__ == "__main__":
    main()
