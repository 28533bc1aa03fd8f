"""What it costs to load the built-ins from shared libraries. The peer is feedmill as it comes."""

import dataclasses
import functools
import os
import subprocess
import sys
from pathlib import Path

from harness import Case, Feedmill, Job
from harness.environments import BENCH
from harness.job import Sample
from jobs import files, ragged, sqlite

CRATES = ["files", "collections", "flat-file", "transforms", "sql", "sqlite"]
#: Under 3% slower.
GOAL = 0.97


@functools.cache
def libraries() -> list[str]:
    """The arguments that load them. They are built first."""
    target = Path(os.environ.get("CARGO_TARGET_DIR") or BENCH.parent / "target").resolve()
    ending = "dylib" if sys.platform == "darwin" else "so"
    paths = [target / f"release/examples/lib{name.replace('-', '_')}.{ending}" for name in CRATES]
    build = ["cargo", "build", "--release", "-p", "feedmill-libraries", "--examples"]
    subprocess.run([*build, "--features", ",".join(CRATES)], cwd=BENCH.parent, check=True)
    return [f"--plugin={path}" for path in paths]


@dataclasses.dataclass(frozen=True)
class Loaded:
    linked: Feedmill
    name: str = "feedmill"

    def measure(self, case: Case) -> Sample:
        arguments = [*self.linked.arguments, *libraries()]
        return dataclasses.replace(self.linked, arguments=arguments).measure(case)


def loaded(job: Job) -> Job:
    assert isinstance(job.feedmill, Feedmill)
    return dataclasses.replace(
        job,
        name=f"plugins-{job.name}",
        title=f"`{job.name}`, with its plugins as shared libraries",
        goal=GOAL,
        feedmill=Loaded(job.feedmill),
        peers=[dataclasses.replace(job.feedmill, name="linked in")],
    )


REPEATED = {"files-choose", "ragged-aggregate", "sqlite-load", "sqlite-small-files"}
JOBS = [loaded(job) for job in [*files.JOBS, *ragged.JOBS, *sqlite.JOBS] if job.name in REPEATED]
