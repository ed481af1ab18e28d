"""The addresses of a run's records, on the servers that outlast it."""

import os
import re
from urllib.parse import urlsplit, urlunsplit

_PREFECT_CLOUD = re.compile(r"https://api\.prefect\.cloud/api/accounts/([^/]+)/workspaces/([^/]+)")


def run_route(experiment: str, run_id: str) -> str:
    """Return a run's address inside MLflow's UI."""
    return f"#/experiments/{experiment}/runs/{run_id}"


def report_route(experiment: str, run_id: str) -> str:
    return f"{run_route(experiment, run_id)}/artifacts/report.html"


def links(
    tracking_uri: str, experiment: str, run_id: str, reported_in: str, flow_run_id: str | None
) -> dict[str, str | None]:
    """Return the addresses of the report, the MLflow run and the Prefect flow run, or None.

    `reported_in` is the run that holds the report. The Prefect server that a command starts for
    itself is never in the environment, and so gets no link.
    """
    mlflow = _site(tracking_uri) or _site(os.environ.get("DUCKNORM_MLFLOW_UI", ""))
    prefect = _prefect_site(os.environ.get("PREFECT_API_URL", ""))
    return {
        "report": mlflow and f"{mlflow}/{report_route(experiment, reported_in)}",
        "mlflow": mlflow and f"{mlflow}/{run_route(experiment, run_id)}",
        "prefect": f"{prefect}/runs/flow-run/{flow_run_id}" if prefect and flow_run_id else None,
    }


def _prefect_site(api_url: str) -> str | None:
    if not (api := _site(api_url)):
        return None
    if cloud := _PREFECT_CLOUD.fullmatch(api):
        return f"https://app.prefect.cloud/account/{cloud[1]}/workspace/{cloud[2]}"
    return api.removesuffix("/api")


def _site(address: str) -> str | None:
    """Return a web address without the parts that can hold a password or a token."""
    if not address.startswith(("http://", "https://")):
        return None
    parts = urlsplit(address)
    host = parts.netloc.rpartition("@")[2]
    return urlunsplit((parts.scheme, host, parts.path.rstrip("/"), "", ""))
