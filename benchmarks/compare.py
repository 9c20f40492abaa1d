"""Prints the table in docs/performance.md. Arguments pick benchmarks by name."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))  # For the model builder.
import calls
import models
import nodes
import processes

BENCHMARKS = {
    each.__name__: each
    for module in (calls, nodes, models, processes)
    for each in module.BENCHMARKS
}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"There is no {unknown.pop()}. There are: {', '.join(BENCHMARKS)}.")
    if not os.environ.get("NNPKG_TEST_DATA"):
        sys.exit("Set NNPKG_TEST_DATA: see docs/development.md.")
    os.environ["NNPKG_TEST_DATA"] = os.path.abspath(os.environ["NNPKG_TEST_DATA"])
    if len(names) == 1:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for row in BENCHMARKS[names[0]]():
                print(row, flush=True)
        return
    print("| work | nnpkg | beside | result | target | |\n|---|---|---|---|---|---|", flush=True)
    for name in names or BENCHMARKS:
        # A process for each, so that no peer's threads or settings reach the next.
        subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
