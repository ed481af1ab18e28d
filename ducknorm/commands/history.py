"""`ducknorm history`: a pipeline's runs, newest first."""

from itertools import islice

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.steps.find_published import mend_after_kill
from ducknorm.tracking.run_facts import RunFacts, existing_store

_LARGEST_PAGE = 1000


def history(config: Config, limit: int) -> list[RunFacts]:
    """Return the pipeline's latest runs, newest first."""
    store = existing_store(config)
    mend_after_kill(config)
    runs = list(islice(store.runs(page_size=min(limit, _LARGEST_PAGE)), limit))
    if not runs:
        raise InputError(
            f"the pipeline {config.name!r} has no runs in {store.uri}. Run it first, or check "
            "its name."
        )
    return [RunFacts.of(store, run) for run in runs]
