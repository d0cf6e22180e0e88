"""Time the command line as a person runs it: fresh processes, default settings, wall time.

python benchmarks/command_line.py [TABLES]

TABLES is the folder with telco_churn.csv.gz and adult.csv.gz. Without it, only the bundled data is used.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TABLES = {"telco_churn": ("Churn", 60), "adult": ("income", 180)}


def foldwise(*arguments: object) -> tuple[float, str]:
    """Run a command, and give its seconds and what it printed."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "foldwise", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def print_row(command: str, seconds: float, limit: float, result: str = "") -> None:
    print(f"| `foldwise {command}` | {seconds:.2f} s | {limit:g} s | {result} |", flush=True)


def time_tuning(name: str, source: list[object], limit: float, scratch: Path) -> None:
    # The first run compiles whichever kernels this search needs.
    foldwise("tune", *source, "--out", scratch / f"{name}-warm-up")
    seconds, printed = foldwise("tune", *source, "--out", scratch / name, "--json")
    tuned, sealed = json.loads(printed), json.loads(foldwise("assess", scratch / name, "--json")[1])
    result = f"{tuned['best_model']}: {tuned['scoring']} {tuned['best_score']:.4f}, sealed {sealed['score']:.4f}"
    print_row(f"tune {name}", seconds, limit, result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="?", type=Path)
    tables = parser.parse_args().tables
    print("| command | time | goal | result |\n|---|---|---|---|")
    print_row("--help", statistics.median(foldwise("--help")[0] for _ in range(9)), 0.3)
    with tempfile.TemporaryDirectory() as scratch:
        time_tuning("--demo", ["--demo"], 10, Path(scratch))
        for name, (target, limit) in TABLES.items() if tables else ():
            time_tuning(name, [tables / f"{name}.csv.gz", "--target", target], limit, Path(scratch))


if __name__ == "__main__":
    main()
