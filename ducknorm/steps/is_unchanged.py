"""Noticing that a run has nothing to do."""

from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile
from ducknorm.tracking.logged_run import CONFIG_DIGEST, OUTPUT_DIGEST, SOURCE_DIGEST, LoggedRun


def is_unchanged(workspace: Workspace, profile: Profile, published: LoggedRun) -> bool:
    """Tell whether the config, the source and the output are as the last run left them."""
    request = workspace.request
    asked_anyway = request.force or request.rechoose or request.trial or request.from_run
    return (
        request.command == "run"
        and not asked_anyway
        and published.tag(CONFIG_DIGEST) == workspace.config.digest()
        and published.tag(SOURCE_DIGEST) == profile.digest
        and published.tag(OUTPUT_DIGEST) == workspace.output.fingerprint(staged=False)
        and published.result is not None
        and workspace.store.version(None) is not None
    )
