"""Runs the launchers of examples/shards: on a local Ray cluster, and as an Airflow DAG.

Needs `feedmill`, `airflow` and `psql` on the PATH, and a server's URL in FEEDMILL_TEST_POSTGRES.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

FILES, ROWS = 600, 2000


def psql(url, sql):
    return subprocess.check_output(["psql", "-qAt", url, "-c", sql], text=True).strip()


def example(tmp_path, files):
    folder = shutil.copytree(Path(__file__).parent.parent / "examples/shards", tmp_path / "shards")
    (folder / "inbox").mkdir()
    for file in range(files):
        rows = "".join(f"{n},0.5\n" for n in range(file * ROWS, (file + 1) * ROWS))
        (folder / f"inbox/{file}.csv").write_text(f"id,reading\n{rows}")
    return folder


def test_the_dag_loads_each_row_once(tmp_path):
    folder = example(tmp_path, 20)
    (folder / "on_ray.py").unlink()
    setting = {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "FEEDMILL_STATE": str(tmp_path / "state"),
        "WAREHOUSE_URL": "sqlite:w.db",
    }
    for command in ["db", "migrate"], ["dags", "test", "load_readings"]:
        subprocess.run(["airflow", *command], env=os.environ | setting, check=True, timeout=300)
    database = sqlite3.connect(folder / "w.db")
    counted = database.execute("select count(*), count(distinct id) from readings").fetchone()
    runs = database.execute("select count(distinct run) from feedmill_ledger").fetchone()
    assert (counted, runs) == ((20 * ROWS, 20 * ROWS), (4,))


def test_each_row_is_there_once_after_a_worker_is_killed(tmp_path):
    folder = example(tmp_path, FILES)
    server, name = os.environ["FEEDMILL_TEST_POSTGRES"], f"t{uuid.uuid4().hex}"
    url = f"{server.rsplit('/', 1)[0]}/{name}"
    psql(server, f"create database {name}")
    try:
        command = [sys.executable, "on_ray.py", "pipeline.toml", "--shards=4", "--address=local"]
        # With clusters turned off, Ray listens on loopback alone.
        local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        launcher = psutil.Popen(
            command, cwd=folder, env=os.environ | local | {"WAREHOUSE_URL": url}
        )
        copying = "select count(*) from pg_stat_progress_copy where datname = current_database()"
        victims = []
        while not victims:
            assert launcher.poll() is None, "it ended before a worker could be killed"
            time.sleep(0.05)
            if psql(url, copying) != "0":
                shards = [it for it in launcher.children(recursive=True) if is_feedmill(it)]
                victims = [process for it in shards[:1] for process in (it.parent(), it)]
        for process in victims:
            process.kill()
        assert launcher.wait(300) == 0
        counted = psql(url, "select count(*), count(distinct id) from readings")
        assert counted == f"{FILES * ROWS}|{FILES * ROWS}"
    finally:
        psql(server, f"drop database {name} with (force)")


def is_feedmill(process):
    try:
        return process.name() == "feedmill"
    except psutil.NoSuchProcess:
        return False
