"""The fit as a pickle-free pyfunc model that needs no ducknorm install.

The model carries its own copy of the maths under a package name made from that code's hash. So it
behaves the same under every later release, and never shadows an installed ducknorm.
"""

import hashlib
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from ducknorm import errors, transforms

_REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic")


def save_model(fit_json: str, folder: Path, model_id: str, run_id: str) -> Path:
    package = _copy_maths(folder)
    (folder / "fit.json").write_text(fit_json, encoding="utf-8")
    mlflow.pyfunc.save_model(
        str(folder / "model"),
        loader_module=f"{package.name}.served",
        data_path=str(folder / "fit.json"),
        code_paths=[str(package)],
        mlflow_model=Model(run_id=run_id, model_id=model_id),
        # An input schema would refuse integers for doubles, and drop columns that pass through.
        signature=ModelSignature(params=ParamSchema([ParamSpec("inverse", "boolean", False)])),
        pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
    )
    return folder / "model"


def _copy_maths(folder: Path) -> Path:
    """Write a copy of the code that applies a fit, as a package of its own."""
    root = Path(transforms.__file__).parent
    files = {"transforms" / path.relative_to(root): path for path in sorted(root.rglob("*.py"))}
    files[Path("errors.py")] = Path(errors.__file__)
    files[Path("served.py")] = Path(__file__).with_name("served.py")
    sources = {relative: path.read_text(encoding="utf-8") for relative, path in files.items()}
    digest = hashlib.sha256("".join(sources.values()).encode()).hexdigest()
    package = folder / f"ducknorm_model_{digest[:12]}"
    for relative, source in (sources | {Path("__init__.py"): ""}).items():
        (package / relative).parent.mkdir(parents=True, exist_ok=True)
        renamed = source.replace("from ducknorm.", f"from {package.name}.")
        (package / relative).write_text(renamed, encoding="utf-8")
    return package
