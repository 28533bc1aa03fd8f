"""SQLite: loading, merging and querying."""

import csv
import shlex
import sqlite3
import subprocess
from collections.abc import Callable

from datasets import orders, tables
from harness import Case, DuckDB, Job, Python, Rows, Shell, sqlite_rows

COLUMNS = "id INTEGER, customer TEXT, day DATE, quantity INT, amount DECIMAL(8,2), note TEXT"
TABLE = tables.Table("sqlite:w.db", "orders", differs="IS NOT", now="datetime()")

ATTACH = "ATTACH 'w.db' AS w (TYPE sqlite)"
#: The peers get the page size that feedmill gives a new file.
PAGES = "PRAGMA page_size = 16384"
CACHE = "PRAGMA cache_size = -24576"
CREATE = f"CREATE TABLE orders ({COLUMNS})"


def command(*commands: str) -> list[str]:
    return ["sqlite3", "-bail", "w.db", PAGES, CACHE, *commands]


def in_sqlite3(name: str, *commands: str) -> Shell:
    return Shell(name, "exec " + shlex.join(command("BEGIN", *commands, "COMMIT")))


def in_duckdb(sql: str) -> DuckDB:
    return DuckDB(sql, setup=ATTACH, extensions=["sqlite_scanner"])


def prepared(*commands: str) -> Callable[[Case], object]:
    return lambda case: subprocess.run(command(*commands), cwd=case.folder, check=True)


def imported(file: str, table: str) -> str:
    return f".import --csv --skip 1 {file} {table}"


def totals(group: str = "") -> Callable[[Case], Rows]:
    return lambda case: sqlite_rows(
        case.folder / "w.db", f"SELECT {tables.TOTALS} FROM orders {group}"
    )


def with_changes(table: str, *indexes: str) -> Callable[[Case], object]:
    return prepared(
        f"CREATE TEMPORARY TABLE every ({COLUMNS}); CREATE TABLE orders ({table})",
        imported("orders.csv", "every"),
        f"INSERT INTO orders ({tables.ALL}) {tables.HALF}",
        *indexes,
        ".headers on",
        ".mode csv",
        ".once changes.csv",
        tables.CHANGES,
    )


def update_in_python(_: Case) -> None:
    with sqlite3.connect("w.db") as connection, open("changes.csv", newline="") as file:
        connection.execute(CACHE)
        rows = csv.reader(file)
        next(rows)
        sql = "UPDATE orders SET quantity = ? WHERE id = ?"
        connection.executemany(sql, ((row[3], row[0]) for row in rows))


def look_up_in_python(_: Case) -> Rows:
    with sqlite3.connect("w.db") as connection, open("changes.csv", newline="") as file:
        rows = csv.reader(file)
        next(rows)
        connection.execute("BEGIN")
        sql = "SELECT quantity FROM orders WHERE id = ?"
        found = (connection.execute(sql, (int(row[0]),)).fetchone() for row in rows)
        return [[sum(row[0] for row in found if row)]]


LOOK_UP = """use = "sql-lookup"
sql = "SELECT quantity FROM orders WHERE id = ${id}"
add = ["quantity int as before"]
missing = "null"
[[task.flow]]
use = "aggregate"
columns = { total = "SUM(before)" }
[[task.flow]]
use = "write-csv"
path = "-"
"""
STAGE = [f"CREATE TEMPORARY TABLE s ({COLUMNS})", imported("changes.csv", "s")]
UPDATE = 'use = "sql"\nsql = "UPDATE orders SET quantity = ${quantity} WHERE id = ${id}"'

JOBS = [
    Job(
        name="sqlite-load",
        title="2 million CSV rows into SQLite",
        goal=2,
        data=tables.DATA,
        before=prepared(CREATE),
        feedmill=TABLE.loading("orders.csv"),
        peers=[
            in_duckdb(f"INSERT INTO w.orders SELECT * FROM {orders.duckdb_scan()}"),
            in_sqlite3("sqlite3 .import", imported("orders.csv", "orders")),
        ],
        answer=totals(),
    ),
    Job(
        name="sqlite-small-files",
        title="20,000 files of 50 rows into SQLite, under `once`",
        goal=2,
        data=tables.SMALL_FILES,
        before=prepared(CREATE),
        feedmill=TABLE.loading_each_file(),
        peers=[
            in_duckdb(f"INSERT INTO w.orders SELECT * FROM {orders.duckdb_scan('in/*.csv')}"),
            Shell(
                "tail and sqlite3",
                tables.TAIL + shlex.join(command(".import --csv /dev/stdin orders")),
            ),
        ],
        answer=totals(),
    ),
    Job(
        name="sqlite-replace",
        title="2 million CSV rows in place of as many in SQLite",
        goal=1,
        data=tables.DATA,
        before=prepared(CREATE, imported("orders.csv", "orders")),
        feedmill=TABLE.loading("orders.csv", 'mode = "replace"'),
        peers=[
            in_duckdb(f"""BEGIN; DELETE FROM w.orders;
                INSERT INTO w.orders SELECT * FROM {orders.duckdb_scan()}; COMMIT"""),
            in_sqlite3("sqlite3 .import", "DELETE FROM orders", imported("orders.csv", "orders")),
        ],
        answer=totals(),
    ),
    Job(
        name="sqlite-each-row",
        title="a million rows that each run an UPDATE in SQLite",
        goal=1,
        data=tables.DATA,
        before=with_changes(f"{COLUMNS}, PRIMARY KEY (id)"),
        feedmill=TABLE.writing("changes.csv", UPDATE),
        peers=[Python("Python", update_in_python)],
        answer=totals(),
    ),
    Job(
        name="sqlite-lookup",
        title="a million rows that each run a SELECT in SQLite",
        goal=1,
        data=tables.DATA,
        before=with_changes(f"{COLUMNS}, PRIMARY KEY (id)"),
        feedmill=TABLE.writing("changes.csv", LOOK_UP),
        peers=[Python("Python", look_up_in_python)],
    ),
    Job(
        name="sqlite-upsert",
        title="a million rows upserted into a million in SQLite",
        goal=1,
        data=tables.DATA,
        before=with_changes(f"{COLUMNS}, PRIMARY KEY (id)"),
        feedmill=TABLE.merging("upsert"),
        peers=[in_sqlite3("ON CONFLICT", *STAGE, TABLE.upsert_sql())],
        answer=totals(),
    ),
    Job(
        name="sqlite-scd2",
        title="a million rows into a type 2 dimension of a million in SQLite",
        goal=1,
        data=tables.DATA,
        before=with_changes(f"{COLUMNS}, {tables.HISTORY}", "CREATE INDEX by_id ON orders (id)"),
        feedmill=TABLE.merging("scd2"),
        peers=[in_sqlite3("UPDATE and INSERT", *STAGE, TABLE.scd2_sql())],
        answer=totals("GROUP BY is_current ORDER BY 1"),
    ),
    Job(
        name="sqlite-to-parquet",
        title="2 million rows from SQLite to Parquet",
        goal=1,
        data=tables.DATA,
        before=prepared(CREATE, imported("orders.csv", "orders")),
        feedmill=TABLE.to_parquet(),
        peers=[in_duckdb("COPY w.orders TO 'out.parquet' (COMPRESSION snappy)")],
        answer=tables.parquet_totals,
    ),
]
