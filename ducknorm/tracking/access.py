"""What to say when an MLflow server turns the user away. This module loads no MLflow."""

from http import HTTPStatus

_CREDENTIALS = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"


def http_status(error: Exception) -> int | None:
    """Return the status behind an error of MLflow's client, or of its transfer of artifacts."""
    if hasattr(error, "get_http_status_code"):
        return error.get_http_status_code()
    if type(error).__module__.startswith("requests"):
        return getattr(getattr(error, "response", None), "status_code", None)
    return None


def refusal(error: Exception) -> str | None:
    """Return the cause and the remedy, if the error is about who the user is."""
    status = http_status(error)
    if status == HTTPStatus.UNAUTHORIZED:
        return f"the MLflow server did not accept the user name or password. Set {_CREDENTIALS}."
    if status == HTTPStatus.FORBIDDEN:
        return (
            "the MLflow server denied this user permission. Ask for the right to edit the "
            "experiment and the registered model of the pipeline's name, or give the pipeline "
            "another `name`."
        )
    return None
