"""`ducknorm apply`: its arguments as a `Request`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.config.load import load
from ducknorm.errors import InputError
from ducknorm.request import Request
from ducknorm.steps.open_source import require_files
from ducknorm.warehouse.files import is_data_file


def apply_request(
    path: Path, source: str | None, output: str, version: int | None, inverse: bool, accept: bool
) -> Request:
    own = load(path)
    own_source = own.settings.source
    places = {"output": _place(output)}
    if source:
        places["source"] = _place(source)
        same_kind = Path(source).suffix.lower() == Path(own_source.file or "").suffix.lower()
        if "file" in places["source"] and own_source.options and same_kind:
            places["source"].setdefault("options", own_source.options)
    elif inverse:
        places["source"] = own.output.model_dump(exclude_none=True)
    config = load(path, places, "--{key}")
    if _output_identity(config) == _output_identity(own):
        problem = "--output is the pipeline's own output, which only `run` writes. Name another."
        raise InputError(problem)
    require_files(config)
    # Nothing is learned, and the new rows may lack the condition's columns.
    settings = config.settings.model_copy(update={"fit_where": None})
    config = replace(config, settings=settings)
    return Request(config, "apply", accept=accept, version=version, inverse=inverse, pipeline=own)


def _place(written: str) -> dict[str, Any]:
    """Parse a table, a file relative to the working directory, or a mapping as in the YAML."""
    if written.lstrip().startswith("{"):
        return yaml_text.parse(written, written)[0]
    return {"file": str(Path(written).absolute())} if is_data_file(written) else {"table": written}


def _output_identity(config: Config) -> Path | str:
    if config.output.file:
        return config.resolve(config.output.file)
    return (config.output.table or "").lower().removeprefix("main.")
