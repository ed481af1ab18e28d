"""How much a run of the demo adds to the state folder."""

import json

from benchmarks.common import command, table
from ducknorm.demo import build

PARTS = {
    "run artifacts": "artifacts/*/artifacts/**/*",
    "model": "artifacts/models/**/*",
    "MLflow's database": "mlflow.db*",
    "Prefect": "prefect/**/*",
    "whole folder": "**/*",
}


def state(folder, large):
    config = build(folder / "demo")
    runs = 10 if large else 4  # databases grow by pages, so one run says little
    command("run", config)  # creates the databases
    table(
        f"State added by a run of the demo, in KB (mean of {runs})",
        ["run", *PARTS, "target"],
        [
            ["published", *_growth(config, runs, "published", "--force"), 500],
            ["unchanged", *_growth(config, runs, "unchanged"), 100],
        ],
    )


def _growth(config, runs, status, *flags):
    before = _sizes(config.parent / ".ducknorm")
    for _ in range(runs):
        assert json.loads(command("run", config, "--json", *flags).stdout)["status"] == status
    after = _sizes(config.parent / ".ducknorm")
    return [f"{(after[part] - before[part]) / runs / 1000:.0f}" for part in PARTS]


def _sizes(folder):
    return {
        part: sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())
        for part, pattern in PARTS.items()
    }
