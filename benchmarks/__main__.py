"""Print the benchmarks as one Markdown table."""

import argparse
import importlib

from kf_fusion.process import prepare_process

SUITES = ("estimator", "library", "commands", "node")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
parser.add_argument("--peer", metavar="COMMAND", help="starts another node, to be measured too")
parser.add_argument("--minutes", type=float, default=10.0, help="of the node's long run")
options = parser.parse_args()

prepare_process()
print("| What | Measured | Baseline, same run |\n|---|---|---|")
for suite in options.only:
    for row in importlib.import_module(f"benchmarks.{suite}").rows(options):
        print("| " + " | ".join(row) + " |", flush=True)
