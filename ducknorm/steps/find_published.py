"""Finding the run that made the output. The stamp is the truth, and MLflow is mended from it."""

from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.logged_run import LoggedRun
from ducknorm.tracking.store import if_present


def find_published(workspace: Workspace) -> LoggedRun | None:
    """Return the run that made the output, after finishing what a killed run left undone."""
    store, stamp = workspace.store, workspace.stamp
    published = LoggedRun.find(store, stamp.run_id if stamp else None)
    if published and workspace.request.command == "run" and store.run(published.model_run):
        with if_present():  # someone may have deleted its model; this run then logs a new one
            store.make_current(published.run)
    store.close_abandoned(stamp.run_id if stamp else None)
    return published
