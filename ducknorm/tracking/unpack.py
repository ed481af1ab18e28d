"""The `__init__.py` of a model's package, which unpacks the package's code when it is imported.

The code goes to the user's cache folder, and so do Python's and numba's caches of it. They are
larger than the model, and all models with the same code share them there.
"""

import atexit
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

ARCHIVE = "code.tar.gz"


def _unpacked() -> Path:
    """Return the folder of this package's code. Without a writable cache it is a temporary one."""
    try:
        return _cached()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home
        folder = Path(tempfile.mkdtemp(prefix=f"{__name__}-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        _extract(folder)
        return folder


def _cached() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ducknorm")
    folder = cache / __name__  # the name holds a hash of the code
    if not folder.is_dir():
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "code")
            _extract(draft)
            draft.rename(folder)
    if not os.access(folder, os.W_OK):  # numba needs to write beside the code
        raise PermissionError(folder)
    return folder


def _extract(folder: Path) -> None:
    with tarfile.open(Path(__file__).with_name(ARCHIVE)) as archive:
        # Python has had extraction filters since 3.11.4.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)


if __name__ == __package__:
    sys.modules[__name__].__path__.append(str(_unpacked()))
