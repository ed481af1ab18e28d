"""Noticing that a run has nothing to publish."""

from ducknorm.steps.find_batch import Batch
from ducknorm.steps.find_published import Published
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile
from ducknorm.tracking import logged_run


def is_unchanged(
    workspace: Workspace, profile: Profile, published: Published, batch: Batch | None
) -> bool:
    """Tell whether the config and source are those last published, or those rolled back."""
    last = published.last
    if workspace.request.insists or not published.in_output or not last or not last.result:
        return False
    if was_rolled_back(profile, published):
        return True
    if last.tag(logged_run.CONFIG_DIGEST) != workspace.config.digest() or not last.model_uri:
        return False
    if batch:
        return bool(
            batch.alone and not (batch.alone.added or batch.alone.removed or batch.is_edited)
        )
    return (
        last.tag(logged_run.SOURCE_DIGEST) == profile.digest
        and profile.split_digest in (None, last.tag(logged_run.SPLIT_DIGEST))
        and last.tag(logged_run.OUTPUT_DIGEST) == workspace.output.fingerprint(staged=False)
    )


def was_rolled_back(profile: Profile, published: Published) -> bool:
    undone = published.last and published.last.tag(logged_run.UNDONE)
    return undone == f"{profile.source.config.digest()} {profile.digest}"
