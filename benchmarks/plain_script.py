"""The baseline: the same job on the same stack, as one would first write it.

With --tuned, R² is computed on a sample, and start-up has every trick that ducknorm uses.
"""
# ruff: noqa: E402

import gc
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

TUNED = "--tuned" in sys.argv
os.environ["PREFECT_HOME"] = str(Path("plain-prefect").absolute())
os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "120"

if TUNED:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"
    os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    start = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", str(port)]
    server = subprocess.Popen(start, stdout=subprocess.DEVNULL)
    gc.disable()

import duckdb
import great_expectations as gx
import httpx
import mlflow
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import QuantileTransformer

from ducknorm.runtime.prefect_internals import flush_records

step = task(cache_policy=NO_CACHE) if TUNED else task

MODEL_CODE = """
import mlflow
class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return model_input
mlflow.models.set_model(Model())
"""


@step
def read():
    with duckdb.connect("w.duckdb") as connection:
        return connection.sql("FROM t").df()


@step
def normalize(raw):
    transformer = QuantileTransformer(output_distribution="normal").set_output(transform="pandas")
    return transformer, transformer.fit_transform(raw.drop(columns="y")).assign(y=raw.y)


@step
def validate(out):
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("p").add_dataframe_asset("a")
    checks = [
        check
        for name in out.columns[:-1]
        for check in (
            gx.expectations.ExpectColumnValuesToBeBetween(column=name, min_value=-6, max_value=6),
            gx.expectations.ExpectColumnValuesToNotBeNull(column=name),
            gx.expectations.ExpectColumnMeanToBeBetween(column=name, min_value=-1, max_value=1),
        )
    ]
    batch = asset.add_batch_definition_whole_dataframe("b").get_batch({"dataframe": out})
    assert batch.validate(gx.ExpectationSuite("s", expectations=checks)).success


@step
def score(frame):
    frame = frame.sample(min(len(frame), 20_000), random_state=0) if TUNED else frame
    return cross_val_score(Ridge(), frame.drop(columns="y"), frame.y, cv=5).mean()


@step
def log(transformer, before, after):
    mlflow.set_tracking_uri("sqlite:///plain-mlflow.db")
    with mlflow.start_run():
        if TUNED:
            Path("model_code.py").write_text(MODEL_CODE)
            signature = mlflow.models.infer_signature(
                transformer.quantiles_, transformer.quantiles_
            )
            mlflow.pyfunc.log_model(
                name="m",
                python_model="model_code.py",
                pip_requirements=["scikit-learn"],
                signature=signature,
            )
        else:
            mlflow.sklearn.log_model(transformer, name="m")
        mlflow.log_metrics({"r2_before": before, "r2_after": after})


@step
def write(out):
    with duckdb.connect("w.duckdb") as connection:
        connection.register("frame", out)
        connection.execute("CREATE OR REPLACE TABLE plain AS FROM frame")


@flow
def plain():
    raw = read()
    transformer, out = normalize(raw)
    validate(out)
    log(transformer, score(raw), score(out))
    write(out)


def server_is_up():
    try:
        return httpx.get(f"{os.environ['PREFECT_API_URL']}/health").is_success
    except httpx.TransportError:
        return False


if TUNED:
    gc.freeze()
    gc.enable()
    try:
        while not server_is_up():
            time.sleep(0.1)
        plain()
        flush_records()  # or they are retried for a minute against a server that has gone
    finally:
        server.terminate()
        server.wait()
    gc.freeze()
else:
    plain()
