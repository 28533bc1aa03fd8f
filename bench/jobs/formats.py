"""Writing each format, and reading Parquet, bcp data and workbooks."""

import hashlib
import subprocess
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from datasets import orders, ragged
from harness import Case, ClickHouse, DuckDB, Feedmill, Job, Polars, Python, Rows, dataset, scaled

if TYPE_CHECKING:
    import polars

TOTALS = {"id": "sum", "customer": "max", "day": "max", "quantity": "sum", "amount": "sum"}
TOTALS |= {"note": "min"}
SELECT = "SELECT " + ", ".join(f"{function}({column})" for column, function in TOTALS.items())
SQL_TYPES = ["SQLINT", "SQLVARYCHAR", "SQLDATE", "SQLINT", 'SQLNUMERIC" PRECISION="8" SCALE="2']
SQL_TYPES += ["SQLVARYCHAR"]


def stage(use: str, keys: str) -> str:
    return f'\n[[task.flow]]\nuse = "{use}"\n{keys}\n'


def totals(source: str, after: str = "") -> Feedmill:
    columns = ", ".join(f'{f}_{c} = "{f.upper()}({c})"' for c, f in TOTALS.items())
    aggregate = stage("aggregate", f"columns = {{ {columns} }}")
    return Feedmill("[[task]]" + source + aggregate + stage("write-csv", 'path = "-"') + after)


def polars_totals(frame: "polars.LazyFrame") -> "polars.LazyFrame":
    import polars as pl

    # Polars sums in the column's own type, which would overflow.
    frame = frame.cast({"id": pl.Int64, "quantity": pl.Int64, "amount": pl.Decimal(38, 2)})
    return frame.select(getattr(pl.col(column), function)() for column, function in TOTALS.items())


def typed_orders(rows: int, scale: float) -> "polars.DataFrame":
    import polars as pl

    frame = pl.concat(orders.orders(scaled(rows, scale), seed=7))
    return frame.cast({"id": pl.Int32, "quantity": pl.Int32, "amount": pl.Decimal(8, 2)})


@dataset
def orders_parquet(path: Path, scale: float) -> None:
    typed_orders(5_000_000, scale).write_parquet(path, compression="snappy")


@dataset
def orders_bcp(path: Path, scale: float) -> None:
    """A folder with `data`, as `bcp out -c` writes it, and `format.xml`."""
    path.mkdir()
    typed_orders(5_000_000, scale).write_csv(
        path / "data",
        include_header=False,
        separator="\t",
        line_terminator="\r\n",
        quote_style="never",
    )
    ends = [r"\t"] * (len(TOTALS) - 1) + [r"\r\n"]
    fields = (
        f'<FIELD ID="{c}" xsi:type="CharTerm" TERMINATOR="{e}"/>'
        for c, e in zip(TOTALS, ends, strict=True)
    )
    columns = (
        f'<COLUMN SOURCE="{c}" NAME="{c}" xsi:type="{t}"/>'
        for c, t in zip(TOTALS, SQL_TYPES, strict=True)
    )
    text = f"<RECORD>{''.join(fields)}</RECORD><ROW>{''.join(columns)}</ROW>"
    (path / "format.xml").write_text(f"<BCPFORMAT>{text}</BCPFORMAT>")


@dataset
def orders_workbook(path: Path, scale: float) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        typed_orders(100_000, scale).write_excel(book)


def ragged_to_parquet_in_polars(_: Case) -> None:
    ragged.polars_scan().sink_parquet("out.parquet", compression="snappy")


def parquet_to_csv_in_polars(_: Case) -> None:
    import polars as pl

    pl.scan_parquet("orders.parquet").sink_csv("out.csv")


def parquet_to_bcp_in_polars(_: Case) -> None:
    import polars as pl

    pl.scan_parquet("orders.parquet").sink_csv(
        "out.dat", include_header=False, separator="\t", line_terminator="\r\n", quote_style="never"
    )


WIDTHS = {"id": 9, "customer": 20, "day": 10, "quantity": 3, "amount": 9, "note": 24}
FIXED = ", ".join(f'{{ name = "{name}", width = {width} }}' for name, width in WIDTHS.items())


def parquet_to_fixed_in_polars(_: Case) -> None:
    import polars as pl

    def padded(name: str, width: int) -> pl.Expr:
        text = pl.col(name).cast(pl.String).fill_null("").str
        return text.pad_start(width) if TOTALS[name] == "sum" else text.pad_end(width)

    line = pl.concat_str(padded(name, width) for name, width in WIDTHS.items())
    rows = pl.scan_parquet("orders.parquet").select(line)
    rows.sink_csv("out.txt", include_header=False, quote_style="never")


@dataset
def few_orders_parquet(path: Path, scale: float) -> None:
    typed_orders(100_000, scale).write_parquet(path)


def parquet_to_workbook_in_polars(_: Case) -> None:
    import polars as pl

    pl.read_parquet("orders.parquet").write_excel("orders.xlsx")


def totals_of_workbook(case: Case) -> Rows:
    import polars as pl

    return polars_totals(pl.read_excel(case.folder / "orders.xlsx").lazy()).collect().rows()


def write_native(case: Case) -> None:
    """No peer writes native data, and none reads it."""
    stages = PARQUET + stage("write-bcp", 'path = "native.dat"\nstyle = "native"')
    (case.folder / "native.toml").write_text("[[task]]" + stages)
    command = [str(case.binary), "run", "native.toml"]
    subprocess.run(command, cwd=case.folder, check=True, capture_output=True)


def digest_of(name: str, case: Case) -> Rows:
    with (case.folder / name).open("rb") as file:
        return [(hashlib.file_digest(file, "sha256").hexdigest(),)]


def parquet_in_polars(_: Case) -> "polars.LazyFrame":
    import polars as pl

    return polars_totals(pl.scan_parquet("orders.parquet"))


def bcp_in_polars(_: Case) -> "polars.LazyFrame":
    import polars as pl

    types = [pl.Int32(), pl.String(), pl.Date(), pl.Int32(), pl.Decimal(8, 2), pl.String()]
    schema = dict(zip(TOTALS, types, strict=True))
    return polars_totals(
        pl.scan_csv("bcp/data", separator="\t", has_header=False, quote_char=None, schema=schema)
    )


def summary_of(name: str, case: Case) -> Rows:
    """The count of a written file's rows, and a sum of their hashes."""
    import duckdb

    source = f"'{case.folder / name}'"
    if name.endswith(".csv"):
        source = orders.duckdb_scan(str(case.folder / name))
    rows = f"SELECT concat_ws('|', *COLUMNS(*)) AS line FROM {source}"
    return duckdb.execute(f"SELECT count(*), sum(hash(line)) FROM ({rows})").fetchall()


CLICKHOUSE_SNAPPY = "output_format_parquet_compression_method = 'snappy'"
PARQUET = stage("parquet", 'path = "orders.parquet"')
BCP_IN_DUCKDB = orders.duckdb_scan("bcp/data").replace("header = true", "header = false")
BCP_IN_DUCKDB = BCP_IN_DUCKDB.replace("','", r"'\t'").replace("'\"'", "''")

JOBS = [
    Job(
        name="ragged-parquet",
        title="5 million ragged rows to Parquet with snappy",
        goal=2,
        data=ragged.DATA,
        feedmill=Feedmill(
            "[[task]]" + ragged.STAGE + stage("write-parquet", 'path = "out.parquet"')
        ),
        peers=[
            Python("Polars", ragged_to_parquet_in_polars, imports=["polars"]),
            DuckDB(f"COPY (FROM {ragged.DUCKDB}) TO 'out.parquet' (COMPRESSION snappy)"),
            ClickHouse(
                f"INSERT INTO FUNCTION file('out.parquet') SELECT * FROM {ragged.CLICKHOUSE}",
                setup=f"{ragged.CLICKHOUSE_SETUP}, {CLICKHOUSE_SNAPPY}",
            ),
        ],
        answer=partial(summary_of, "out.parquet"),
    ),
    Job(
        name="parquet-aggregate",
        title="5 million rows of Parquet, every column aggregated",
        data={"orders.parquet": orders_parquet},
        feedmill=totals(PARQUET),
        peers=[Polars(parquet_in_polars), DuckDB(f"{SELECT} FROM 'orders.parquet'")],
    ),
    Job(
        name="parquet-csv",
        title="the same rows written as CSV",
        data={"orders.parquet": orders_parquet},
        feedmill=Feedmill("[[task]]" + PARQUET + stage("write-csv", 'path = "out.csv"')),
        peers=[
            Python("Polars", parquet_to_csv_in_polars, imports=["polars"]),
            DuckDB("COPY (FROM 'orders.parquet') TO 'out.csv'"),
        ],
        answer=partial(summary_of, "out.csv"),
    ),
    Job(
        name="bcp-aggregate",
        title="5 million rows of bcp character data, every column aggregated",
        data={"bcp": orders_bcp},
        feedmill=totals(stage("bcp", 'path = "bcp/data"\nformat = "bcp/format.xml"')),
        peers=[Polars(bcp_in_polars), DuckDB(f"{SELECT} FROM {BCP_IN_DUCKDB}")],
    ),
    Job(
        name="bcp-native",
        title="the same rows as native data, against peers that read them as characters",
        data={"bcp": orders_bcp, "orders.parquet": orders_parquet},
        before=write_native,
        feedmill=totals(stage("bcp", 'path = "native.dat"\nformat = "native.xml"')),
        peers=[Polars(bcp_in_polars), DuckDB(f"{SELECT} FROM {BCP_IN_DUCKDB}")],
    ),
    Job(
        name="bcp-write",
        title="5 million rows of Parquet written as bcp character data",
        data={"orders.parquet": orders_parquet},
        feedmill=Feedmill("[[task]]" + PARQUET + stage("write-bcp", 'path = "out.dat"')),
        peers=[Python("Polars", parquet_to_bcp_in_polars, imports=["polars"])],
        answer=partial(digest_of, "out.dat"),
    ),
    Job(
        name="excel-aggregate",
        title="100,000 rows of a workbook, every column aggregated",
        data={"orders.xlsx": orders_workbook},
        feedmill=totals(stage("excel", f'path = "orders.xlsx"\ncolumns = {orders.COLUMNS}')),
        peers=[Python("Polars", totals_of_workbook, imports=["polars", "fastexcel"])],
    ),
    Job(
        name="excel-write",
        title="100,000 rows of Parquet written as a workbook",
        data={"orders.parquet": few_orders_parquet},
        feedmill=Feedmill("[[task]]" + PARQUET + stage("write-excel", 'path = "orders.xlsx"')),
        peers=[Python("Polars", parquet_to_workbook_in_polars, imports=["polars", "xlsxwriter"])],
        answer=totals_of_workbook,
    ),
    Job(
        name="fixed-write",
        title="5 million rows of Parquet written with fixed widths",
        data={"orders.parquet": orders_parquet},
        feedmill=Feedmill(
            "[[task]]" + PARQUET + stage("write-fixed", f'path = "out.txt"\ncolumns = [{FIXED}]')
        ),
        peers=[Python("Polars", parquet_to_fixed_in_polars, imports=["polars"])],
        answer=partial(digest_of, "out.txt"),
    ),
]
