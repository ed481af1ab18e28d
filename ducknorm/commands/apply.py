"""`ducknorm apply`: its arguments as a `Request`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.config.load import load
from ducknorm.errors import InputError
from ducknorm.request import Request
from ducknorm.steps.open_source import require_files, source_spec
from ducknorm.transforms.predictions import refuse_both
from ducknorm.warehouse.files import is_data_file, is_glob, matching


def apply_request(
    path: Path,
    source: str | None,
    output: str,
    version: int | None,
    inverse: bool,
    accept: bool,
    inverse_target: bool = False,
) -> Request:
    refuse_both(inverse, inverse_target, "--inverse and --inverse-target")
    inverse = inverse or inverse_target
    own = load(path)
    places = {"output": _place(output)}
    if source:
        places["source"] = _source(source, own)
    elif inverse:
        places["source"] = own.output.model_dump(exclude_none=True)
    config = load(path, places, "--{key}")
    if _output_identity(config) == _output_identity(own):
        problem = "--output is the pipeline's own output, which only `run` writes. Name another."
        raise InputError(problem)
    require_files(config)
    # Nothing is learned, and the new rows may lack the condition's columns.
    settings = config.settings.model_copy(update={"fit_where": None, "incremental": None})
    config = replace(config, settings=settings)
    return Request(
        config,
        "apply",
        accept=accept,
        version=version,
        inverse=inverse,
        inverse_target=inverse_target,
        pipeline=own,
    )


def _source(written: str, own: Config) -> dict[str, Any]:
    """Parse `--source`. Files of the kind that the pipeline reads get its options."""
    place = _place(written)
    if "table" in place and _is_path(written, own):
        place = {"file": str(Path(written).absolute())}
    own_source = own.settings.source
    if "file" not in place or not own_source.options:
        return place
    if _extension(own, place["file"]) == _extension(own, own_source.file or ""):
        place.setdefault("options", own_source.options)
    return place


def _is_path(written: str, own: Config) -> bool:
    """Tell whether this is a path. Beside a database, a bare word is a table; a folder has a /."""
    if not own.database:
        return True
    looks_like_path = "/" in written or is_glob(written)
    return (looks_like_path and '"' not in written) or Path(written).is_file()


def _extension(own: Config, written: str) -> str:
    """Return the extension of a file, or of the data in a folder, apart from its compression."""
    path = own.resolve(written)
    if path.is_dir():
        path = next(iter(matching(replace(source_spec(own), file=written))))
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


def _place(written: str) -> dict[str, Any]:
    """Parse a table, a file relative to the working directory, or a mapping as in the YAML."""
    if written.lstrip().startswith("{"):
        return yaml_text.parse(written, written)[0]
    return {"file": str(Path(written).absolute())} if is_data_file(written) else {"table": written}


def _output_identity(config: Config) -> Path | str:
    if config.output.file:
        return config.resolve(config.output.file)
    return (config.output.table or "").lower().removeprefix("main.")
