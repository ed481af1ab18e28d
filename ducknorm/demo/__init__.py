"""The demo: a small warehouse of real data, and the example pipelines that run on it."""

from importlib.resources import as_file, files
from pathlib import Path

import duckdb

from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import file_literal

CAVEAT = (
    "The data is I-Cheng Yeh's concrete compressive strength (UCI, CC BY 4.0). It is a favourable "
    "case: on many tables normalizing changes little, and ducknorm then says so."
)
_POURS = """
SELECT DATE '2024-01-01' + (hash(rowid) % 7)::INT AS poured_on, * FROM mixes ORDER BY 1, rowid
"""
"""The same rows, spread over a made-up week."""


def build(folder: Path) -> Path:
    """Write what is missing of the demo, and return its main config.

    Edits are never overwritten.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    for example in [*files("ducknorm.configs").iterdir(), files(__name__) / "DATA.md"]:
        if example.name.endswith((".yaml", ".md")) and not (folder / example.name).exists():
            (folder / example.name).write_bytes(example.read_bytes())
    if not (database := folder / "warehouse.duckdb").exists():
        draft = folder / "warehouse.draft"
        draft.unlink(missing_ok=True)
        readable_by_1x = {"storage_compatibility_version": "v1.0.0"}
        with (
            duckdb.connect(draft, config=dict(readable_by_1x)) as connection,
            as_file(files(__name__) / "concrete.csv") as data,
        ):
            connection.execute(
                f"CREATE TABLE mixes AS FROM read_csv({file_literal(data)}, sample_size = -1)"
            )
            connection.execute(f"CREATE TABLE pours AS {_POURS}")
        draft.replace(database)
    return folder / "mixes.yaml"
