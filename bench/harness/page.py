"""Rewrites the tables and the chart of docs/performance.md from the JSON of `bench/run`."""

import argparse
import json
import re
from html import escape
from pathlib import Path
from typing import Any

from harness.environments import BENCH

Job = dict[str, Any]

PAGE = BENCH.parent / "docs" / "performance.md"

#: The jobs that the project has set itself goals for, each with its name in the chart.
HEADLINE = {
    "files-choose": "choose among 500,000 files",
    "files-by-modified": "order them by time",
    "ragged-aggregate": "parse 5 million ragged rows",
    "ragged-parquet": "write them as Parquet",
    "sqlite-load": "2 million rows into SQLite",
    "sqlite-small-files": "20,000 files into SQLite, once",
    "postgres-load": "2 million rows into PostgreSQL",
    "split-findstring": "split 60 million by FINDSTRING",
    "split-list": "split them by IN",
    "split-lookup": "split them by lookup",
    "script-rust": "10 million rows through Rust",
    "script-javascript": "the same through JavaScript",
}


def read(paths: list[Path]) -> dict[str, Job]:
    """A job in a later file takes the place of the same job in an earlier one."""
    return {job["name"]: job for path in paths for job in json.loads(path.read_text())["jobs"]}


def seconds(timing: Job) -> str:
    return f"{timing['median']:#.3g}".rstrip(".")


def mebibytes(timing: Job) -> str:
    return f"{timing['peak_bytes'] / 2**20:.0f}"


def table(header: list[str], texts: int, rows: list[list[str]]) -> str:
    rule = ["---"] * texts + ["--:"] * (len(header) - texts)
    lines = [[cell.replace("|", "\\|") for cell in row] for row in [header, rule, *rows]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def growth(job: Job) -> list[str]:
    """How it does on one core, and at ten times the size."""
    one, ten, median = job["one core"], job["ten times"], job["feedmill"]["median"]
    ratios = [f"{it['median'] / median:.1f}" if it else "" for it in (one, ten)]
    return [*ratios, mebibytes(ten) if ten else ""]


def comparison(jobs: list[Job], goals: bool = False) -> str:
    rows = []
    for job in jobs:
        ours, peer = job["feedmill"], job["peers"][0] if job["peers"] else None
        row = [f"`{job['name']}`: {job['title']}", peer["name"] if peer else ""]
        row += [seconds(peer) if peer else "", seconds(ours), f"{job['ratio']:.2f}" if peer else ""]
        if goals:
            row.append(f"{job['goal']:g}" + (" (missed)" if job["ratio"] < job["goal"] else ""))
        rows.append([*row, mebibytes(ours), *growth(job)])
    header = ["job", "best peer", "its seconds", "feedmill", "ratio", *["goal"] * goals, "MiB"]
    return table([*header, "1 core", "10×", "MiB at 10×"], 2, rows)


def libraries(jobs: list[Job]) -> str:
    rows = []
    for job in jobs:
        linked, loaded = job["peers"][0], job["feedmill"]
        cost = f"{loaded['median'] / linked['median'] - 1:+.1%}"
        rows.append([f"`{job['name']}`", seconds(linked), seconds(loaded), cost])
    return table(["job", "seconds, linked in", "as shared libraries", "difference"], 1, rows)


def chart(jobs: list[Job]) -> str:
    """Two bars for each job, the longer of which takes the whole width."""
    left, width, pitch = 220, 380, 40
    parts = []
    for row, job in enumerate(jobs):
        top, timings = 10 + row * pitch, [job["feedmill"], job["peers"][0]]
        longest = max(timing["median"] for timing in timings)
        label = escape(HEADLINE[job["name"]])
        parts.append(f'<text x="{left - 10}" y="{top + 19}" text-anchor="end">{label}</text>')
        for y, timing, colour in zip((top, top + 15), timings, ("#2f6bd0", "#b4bcc9"), strict=True):
            length = max(1, round(width * timing["median"] / longest))
            parts.append(f'<rect x="{left}" y="{y}" width="{length}" height="13" fill="{colour}"/>')
            name = f"{escape(timing['name'])} {seconds(timing)} s"
            parts.append(f'<text x="{left + length + 6}" y="{y + 11}" font-size="11">{name}</text>')
    size = f'width="{left + width + 170}" height="{len(jobs) * pitch + 10}"'
    style = 'font-family="sans-serif" font-size="13" fill="#1c2330"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([start, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("usual", type=Path, nargs="+")
    parser.add_argument("--one-core", type=Path, nargs="+", required=True)
    parser.add_argument("--ten-times", type=Path, nargs="+", required=True)
    given = parser.parse_args()
    jobs = read(given.usual)
    for key, runs in [("one core", read(given.one_core)), ("ten times", read(given.ten_times))]:
        for name, job in jobs.items():
            job[key] = runs.get(name, {}).get("feedmill")
    loaded = [jobs.pop(name) for name in list(jobs) if name.startswith("plugins-")]
    headline = [jobs[name] for name in HEADLINE]
    others = [job for name, job in jobs.items() if name not in HEADLINE]
    behind = [job for job in others if job["peers"] and job["ratio"] < 1]
    tables = {
        "goals": comparison(headline, goals=True),
        "behind": comparison(sorted(behind, key=lambda job: job["ratio"])),
        "others": comparison([job for job in others if job not in behind]),
        "libraries": libraries(loaded),
    }
    page = re.sub(
        r"<!-- (\w+) -->\n(?:\|.*\n)*",
        lambda marker: f"<!-- {marker[1]} -->\n{tables[marker[1]]}\n",
        PAGE.read_text(),
    )
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(chart(headline))


if __name__ == "__main__":
    main()
