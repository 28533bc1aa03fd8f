"""A function of the user's own for each row, and what a script costs to start."""

import functools
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from harness import Case, Feedmill, Job, Polars, Python, Rows, Shell
from harness.environments import BENCH, build_wasm

if TYPE_CHECKING:
    import polars

ROWS = 10_000_000
CODES = 67
LISTS = {
    "northeast": [9, 23, 25, 33, 34, 36, 42, 44, 50],
    "midwest": [17, 18, 19, 20, 26, 27, 29, 31, 38, 39, 46, 55],
    "south": [1, 5, 10, 11, 12, 13, 21, 22, 24, 28, 37, 40, 45, 47, 48, 51, 54],
    "west": [2, 4, 6, 8, 15, 16, 30, 32, 35, 41, 49, 53, 56],
}
REGIONS = {code: region for region, codes in LISTS.items() for code in codes}

EXAMPLES = BENCH.parent / "examples"
JAVASCRIPT = EXAMPLES / "scripts-states" / "region.js"


def through(script: Path) -> Callable[[Case], str]:
    variables = "\n".join(f"{name} = {codes}" for name, codes in LISTS.items())
    return lambda case: (
        f"""
[variables]
{variables}

[[task]]
[[task.flow]]
use = "range"
start = 0
end = {case.scaled(ROWS)}

[[task.flow]]
use = "derive"
columns = {{ code = "value % {CODES}" }}

[[task.flow]]
use = "script"
file = '{script}'
reads = {list(LISTS)}
uses = ["code"]
adds = ["region text"]
parallel = true

[[task.flow]]
use = "aggregate"
by = ["region"]
columns = {{ rows = "COUNT(region)" }}

[[task.flow]]
use = "sort"
by = ["region"]

[[task.flow]]
use = "write-csv"
path = "-"
"""
    )


@functools.cache
def rust() -> Path:
    return build_wasm(EXAMPLES / "scripts-rust", "regions")


def region_of(code: int) -> str:
    return REGIONS.get(code, "unknown")


def with_duckdb(case: Case) -> Rows:
    """A function over Arrow batches, which is many times faster than one that takes a row."""
    import duckdb
    import pyarrow

    def regions(codes: pyarrow.ChunkedArray) -> pyarrow.Array:
        return pyarrow.array(map(region_of, codes.to_numpy().tolist()), pyarrow.string())

    connection = duckdb.connect(config={"threads": case.cores})
    connection.create_function("region_of", regions, ["BIGINT"], "VARCHAR", type="arrow")  # type: ignore[call-overload]
    rows = f"SELECT region_of(range % {CODES}) AS region FROM range({case.scaled(ROWS)})"
    return connection.sql(f"SELECT region, count(*) FROM ({rows}) GROUP BY 1 ORDER BY 1").fetchall()


def with_polars(case: Case) -> "polars.LazyFrame":
    import polars as pl

    codes = pl.LazyFrame().select(code=pl.int_range(case.scaled(ROWS)) % CODES)
    regions = codes.select(region=pl.col("code").map_elements(region_of, return_dtype=pl.String))
    return regions.group_by("region").len().sort("region")


PEERS = [Python("DuckDB", with_duckdb, imports=["duckdb", "numpy", "pyarrow"]), Polars(with_polars)]

START = """
[[task]]
[[task.flow]]
use = "script"
columns = ["answer int"]
code = "export function* rows() { yield { answer: 6 * 7 }; }"

[[task.flow]]
use = "write-csv"
path = "-"
"""


def fill_cache(case: Case) -> None:
    (case.folder / "p.toml").write_text(START)
    subprocess.run([case.binary, "check", "p.toml"], cwd=case.folder, capture_output=True)


JOBS = [
    Job(
        name="script-rust",
        title="10 million rows through a sandboxed Rust script",
        goal=3,
        feedmill=Feedmill(lambda case: through(rust())(case)),
        peers=PEERS,
    ),
    Job(
        name="script-javascript",
        title="10 million rows through sandboxed JavaScript",
        goal=0.5,
        before=fill_cache,
        feedmill=Feedmill(through(JAVASCRIPT)),
        peers=PEERS,
    ),
    Job(
        name="script-start-up",
        title="a script that gives one row, as a whole process",
        before=fill_cache,
        feedmill=Feedmill(START),
        peers=[Shell("Python", "exec python3 -c 'print(6 * 7)'")],
    ),
]
