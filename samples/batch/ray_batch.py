"""Runs each .npy file of a folder through a one-input package on Ray, and saves .npz files."""

import argparse
import os
from pathlib import Path

import click
import numpy as np
import ray
from ray.util import ActorPool

import nnpkg


@ray.remote(num_cpus=1)
class Worker:
    def __init__(self, session: nnpkg.Session) -> None:
        self.session = session  # It arrived as a recipe, and opened the package here.

    def run(self, source: Path, target: Path) -> str | None:
        """Returns what went wrong, so that one bad file does not end the batch."""
        try:
            outputs = self.session.run([np.load(source)])
        except (nnpkg.Error, OSError, ValueError, EOFError) as error:
            return f"{source.name}: {error}"
        np.savez(target, *outputs)
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package")
    parser.add_argument("inputs", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--trust", action="store_true", help="allow the package's own code")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    sources = sorted(arguments.inputs.resolve().glob("*.npy"))
    folder = arguments.outputs.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with nnpkg.Session(arguments.package, trust=arguments.trust, threads=1) as session:
        session.prepare()  # Fails here, once, if an op is missing.
        ray.init(address="local", num_cpus=arguments.workers, include_dashboard=False)
        pool = ActorPool([Worker.remote(session) for _ in range(arguments.workers)])
    results = pool.map_unordered(
        lambda worker, source: worker.run.remote(source, folder / f"{source.stem}.npz"), sources
    )
    with click.progressbar(results, length=len(sources), label="running") as progress:
        failures = [failure for failure in progress if failure]
    print(*failures, f"{len(sources) - len(failures)} of {len(sources)} done", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
