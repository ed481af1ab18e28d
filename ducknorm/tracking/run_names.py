"""A run's name in MLflow: its outcome and then its subject, as in `published v3 · auto`."""

_SEPARATOR = " · "
_LONGEST = 120


def run_name(outcome: str, subject: str) -> str:
    """Return the name, on one line. Hide secrets first: a long one is cut."""
    name = " ".join(_SEPARATOR.join(filter(None, (outcome, subject))).split())
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 1]}…"


def subject_of(name: str) -> str:
    return name.partition(_SEPARATOR)[2]


def outcome(status: str, kind: str, version: str | None = None) -> str:
    """Word a status. `kind` is `trial`, or else the command."""
    if status == "rolled_back":
        return f"rolled back to v{version}" if version else "rolled back"
    if version:
        return f"{status} v{version}"
    if kind == "run" or status in ("trial", "applied"):
        return status
    return f"error in {kind}" if status == "error" else f"{status} {kind}"
