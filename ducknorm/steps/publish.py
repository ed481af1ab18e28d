"""Replacing the output."""

from ducknorm.result import ResultJson
from ducknorm.runtime.progress import say
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.transform import Staged


def publish(workspace: Workspace, staged: Staged, result: ResultJson) -> ResultJson:
    """Put the staged rows in the output's place, in one atomic step."""
    say("publishing")
    keeps = workspace.config.settings.keep_previous and workspace.request.command == "run"
    workspace.output.publish(staged.stamp, keep_previous=keeps)
    return result | {"status": "published"}
