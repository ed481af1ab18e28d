"""Runs the named benchmarks, or all, and prints Markdown tables."""

import argparse
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from ducknorm.runtime import environment

MODULES = {
    "quantile": "kernels",
    "methods": "kernels",
    "sql": "kernels",
    "gains": "gains",
    "classes": "gains",
    "awkward": "gains",
    "drift": "gains",
    "guards": "guards",
    "growing_guards": "guards",
    "whole": "runs",
    "copy": "runs",
    "scale": "runs",
    "interfaces": "runs",
    "guard_cost": "runs",
    "state": "state",
    "wide_rows": "wide_rows",
    "repeat": "runs",
    "first": "runs",
    "served": "served",
    "cluster": "cluster",
    "batches": "growing",
    "batch_kills": "growing",
    "kills": "kills",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(MODULES))
    parser.add_argument("--large", action="store_true", help="20M and 100M rows, and 50 kills")
    arguments = parser.parse_args()
    environment.prepare()
    warnings.simplefilter("ignore")
    for name in arguments.names or MODULES:
        with tempfile.TemporaryDirectory() as folder:
            getattr(import_module(f"benchmarks.{MODULES[name]}"), name)(
                Path(folder), arguments.large
            )
