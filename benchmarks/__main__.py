"""Print the benchmarks as one Markdown table."""

import argparse
import importlib

SUITES = (
    "estimator",
    "library",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
arguments = parser.parse_args()

print("| What | Measured | Baseline, same run |\n|---|---|---|")
for suite in arguments.only:
    for row in importlib.import_module(f"benchmarks.{suite}").rows():
        print("| " + " | ".join(row) + " |", flush=True)
