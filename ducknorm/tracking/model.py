"""The fit as a pickle-free pyfunc model that needs no ducknorm install.

The model carries its own copy of the maths under a package name made from that code's hash. So it
behaves the same under every later release, and never shadows an installed ducknorm.
"""

import hashlib
import io
import tarfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from ducknorm import errors, transforms
from ducknorm.tracking import unpack

_REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic")


def save_model(fit_json: str, folder: Path, model_id: str, run_id: str) -> Path:
    package = _pack_maths(folder)
    (folder / "fit.json").write_text(fit_json, encoding="utf-8")
    # An input schema would refuse integers for doubles, and drop columns that pass through.
    params = [ParamSpec(name, "boolean", False) for name in ("inverse", "inverse_target")]
    signature = ModelSignature(params=ParamSchema(params))
    mlflow.pyfunc.save_model(
        str(folder / "model"),
        loader_module=f"{package.name}.served",
        data_path=str(folder / "fit.json"),
        code_paths=[str(package)],
        # Given to `save_model` itself, a signature draws a warning that asks for rows to store.
        mlflow_model=Model(run_id=run_id, model_id=model_id, signature=signature),
        pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
    )
    return folder / "model"


def _pack_maths(folder: Path) -> Path:
    """Write a compressed copy of the code that applies a fit, as a package of its own."""
    sources = _sources()
    loader = Path(unpack.__file__).read_text(encoding="utf-8")
    digest = hashlib.sha256("".join([loader, *sources.values()]).encode()).hexdigest()
    package = folder / f"ducknorm_model_{digest[:12]}"
    package.mkdir()
    (package / "__init__.py").write_text(loader, encoding="utf-8")
    with tarfile.open(package / unpack.ARCHIVE, "w:gz") as archive:
        for name, source in sources.items():
            renamed = source.replace("from ducknorm.", f"from {package.name}.").encode()
            member = tarfile.TarInfo(name)
            member.size = len(renamed)
            archive.addfile(member, io.BytesIO(renamed))
    return package


def _sources() -> dict[str, str]:
    """Return the text of each file of a model's package, by its path there."""
    root = Path(transforms.__file__).parent
    files = {f"transforms/{path.relative_to(root)}": path for path in sorted(root.rglob("*.py"))}
    files["errors.py"] = Path(errors.__file__)
    files["served.py"] = Path(__file__).with_name("served.py")
    return {name: path.read_text(encoding="utf-8") for name, path in files.items()}
