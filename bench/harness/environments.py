"""The peers' environments, and the WebAssembly toolchain. Needs only the standard library."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

BENCH = Path(__file__).resolve().parent.parent
WASM = BENCH.parent / "target" / "wasm"

# DuckDB's database extensions are built for another version of DuckDB than the newest.
Environment = Literal["peers", "databases"]
VARIABLES = {"peers": "FEEDMILL_BENCH_PYTHON", "databases": "FEEDMILL_BENCH_DATABASES_PYTHON"}


def interpreter(name: Environment) -> str:
    """The Python of an environment, which is made or brought up to date if need be."""
    if given := os.environ.get(VARIABLES[name]):
        return given
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "feedmill-bench" / name
    python = folder / "bin" / "python"
    pins = BENCH / "requirements" / f"{name}.txt"
    installed = folder / "installed.txt"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"installing {pins.name} into {folder}", file=sys.stderr)
        subprocess.run([python, "-m", "pip", "install", "-qr", pins], check=True, stdout=sys.stderr)
        installed.write_text(pins.read_text())
    return str(python)


def build_wasm(crate: Path, name: str) -> Path:
    """Builds a guest with the toolchain of `.ci/wasm`, which that installs if need be."""
    tools = subprocess.check_output([BENCH.parent / ".ci" / "wasm", "toolchain"], text=True).strip()
    variables = {**os.environ, "PATH": f"{tools}/bin{os.pathsep}{os.environ['PATH']}"}
    target, built = "wasm32-unknown-unknown", WASM / "guests"
    build = ["cargo", "build", "--quiet", "--release", "--target", target, f"--target-dir={built}"]
    subprocess.run(build, cwd=crate, env=variables, check=True)
    return built / target / "release" / f"{name}.wasm"
