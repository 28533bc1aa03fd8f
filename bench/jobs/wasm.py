"""The WebAssembly plugins that `feedmill plugin new` makes, against the same work in Python."""

import csv
import functools
import hashlib
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from datasets import orders
from harness import Case, Feedmill, Job, Python, Rows
from harness.environments import BENCH, WASM, build_wasm

SQUARES = 10_000_000


@functools.cache
def scaffold(binary: Path, kind: str) -> Path:
    folder = WASM / "scaffolds"
    shutil.rmtree(folder / kind, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    new = ["plugin", "new", kind, "--kind", kind, "--lang", "wasm", "--api", str(BENCH.parent)]
    subprocess.run([binary, *new], cwd=folder, check=True, capture_output=True)
    built = build_wasm(folder / kind, kind)
    # Compiling it for this machine is done once, and cached.
    subprocess.run([binary, "plugin", "list", f"--plugin={built}"], check=True, capture_output=True)
    return built


def using(kind: str, stages: Callable[[Case], str]) -> Feedmill:
    def pipeline(case: Case) -> str:
        return f"plugins = ['{scaffold(case.binary, kind)}']\n[[task]]\nflow = [{stages(case)}]"

    return Feedmill(pipeline)


def squares(case: Case) -> str:
    return f"""{{ use = "source", count = {case.scaled(SQUARES)} }},
        {{ use = "aggregate", columns = {{ rows = "COUNT(*)", most = "MAX(square)" }} }},
        {{ use = "write-csv", path = "-" }}"""


def squares_in_python(case: Case) -> Rows:
    count = case.scaled(SQUARES)
    return [[count, max(n * n for n in range(1, count + 1))]]


LISTING = """{ use = "delimited", path = "orders.csv", columns = ["customer text"] },
    { use = "destination", column = "customer", path = "list.txt", memory = "4GiB",
    allow = { write = ["."] } }"""


def list_in_python(_: Case) -> None:
    with open("orders.csv", newline="") as file, open("list.txt", "w") as listing:
        rows = csv.reader(file)
        next(rows)
        listing.writelines(f"{n}. {row[1] or '-'}\n" for n, row in enumerate(rows, 1))


JOBS = [
    Job(
        name="wasm-source",
        title="10 million rows from a WebAssembly plugin",
        feedmill=using("source", squares),
        peers=[Python("Python", squares_in_python)],
    ),
    Job(
        name="wasm-destination",
        title="2 million CSV rows written as a list by a WebAssembly plugin",
        data={"orders.csv": orders.orders_file},
        feedmill=using("destination", lambda _: LISTING),
        peers=[Python("Python", list_in_python)],
        answer=lambda case: [[hashlib.sha256((case.folder / "list.txt").read_bytes()).hexdigest()]],
    ),
]
