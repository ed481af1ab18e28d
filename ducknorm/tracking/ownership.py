"""Which database, or output folder, a pipeline's name belongs to in an MLflow store.

Places are stored as digests, since a path may hold the value of a `${VAR}`.
"""

import json
import os
from pathlib import Path

from ducknorm.config.config import Config
from ducknorm.config.digest import digest_of
from ducknorm.tracking.store import Store

_HOME = "ducknorm.home"


def other_owner(store: Store, config: Config) -> str | None:
    """Describe the place that the name belongs to, if it is not this config's."""
    experiment = store.client.get_experiment_by_name(store.name)
    if not experiment or _HOME not in experiment.tags:
        return None
    home = json.loads(experiment.tags[_HOME])
    return None if set(home["digests"]) & set(_digests(config)) else home["label"]


def claim_name(store: Store, config: Config) -> None:
    label = config.variables.hide(f"{_place(config)}, by {config.path}")
    home = json.dumps({"digests": _digests(config), "label": label})
    store.client.set_experiment_tag(store.experiment() or "", _HOME, home)


def _place(config: Config) -> Path:
    if config.output.file:
        return config.resolve(config.output.file).parent
    assert config.database
    return config.database


def _digests(config: Config) -> list[str]:
    """Name the place in full, and relative to a store that would be moved or copied with it."""
    place, state = _place(config).resolve(), config.state
    names = [str(place)]
    if state.tracks_locally and state.folder.parent == config.path.parent:
        names.append(os.path.relpath(place, config.path.parent.resolve()))
    return [digest_of(name) for name in names]
