from tests.project import prefect_api, prefect_request, wait_for

TWO_RUNS = 240  # seconds: each run is a new process, which may have kernels to compile


def test_serve_fires_the_schedule_follows_edits_takes_overrides_and_stops_cleanly(
    standalone, proxy
):
    standalone.configure(schedule={"interval": "5s"})
    (standalone.folder / "prefect.toml").write_text("not [ toml")
    ports = "--prefect-port", "0", "--mlflow-port", "0"
    serve = standalone.start("serve", "houses.yaml", *ports, env=proxy.variables)
    try:
        first_line = serve.stdout.readline()
        assert first_line.startswith("Prefect: http://127.0.0.1:"), serve.stderr.read()
        site = first_line.split()[1]
        access = {"url": f"{site}/api", "password": standalone.state.prefect_password()}

        mlflow_link = [serve.stdout.readline() for _ in range(2)][1].split()[1]
        mlflow_site = mlflow_link.partition("/?token=")[0]
        assert prefect_request("GET", mlflow_site).status_code == 401
        assert prefect_request("GET", mlflow_link).status_code == 303
        given = {each.info["environ"].get("DUCKNORM_MLFLOW_UI") for each in standalone.processes()}
        assert mlflow_site in given

        def ended(*states):
            return prefect_api(
                "flow_runs/filter",
                {"flow_runs": {"state": {"type": {"any_": states}}}, "sort": "START_TIME_ASC"},
                **access,
            )

        assert prefect_request("POST", f"{site}/api/flow_runs/filter", json={}).status_code == 401
        assert prefect_request("GET", site, follow_redirects=True).status_code == 200
        one, two, *_ = wait_for(lambda: len(runs := ended("COMPLETED")) > 1 and runs, TWO_RUNS)
        assert one["end_time"] <= two["start_time"]
        assert [run.data.tags["prefect.flow_run_id"] for run in standalone.runs()[:2]] == [
            one["id"],
            two["id"],
        ]

        assert all(run["auto_scheduled"] for run in wait_for(lambda: ended("CANCELLED")))

        def cancelled_after_starting():
            return [run for run in ended("CANCELLED") if run["start_time"] and run["run_count"]]

        with standalone.state.exclusive("houses", 90, print):  # as `ducknorm run` would
            wait_for(cancelled_after_starting)

        standalone.path.write_text("sauce: houses")
        wait_for(lambda: any("mean 'source'" in run["state"]["message"] for run in ended("FAILED")))

        def deployment():
            return prefect_api("deployments/filter", **access)[0]

        address = f"deployments/{one['deployment_id']}"
        prefect_api(f"{address}/pause_deployment", **access)
        switch = f"{address}/schedules/{deployment()['schedules'][0]['id']}"
        prefect_api(switch, {"active": False}, method="PATCH", **access)
        standalone.configure(schedule={"cron": "0 6 * * *"})
        wait_for(lambda: any("cron" in each["schedule"] for each in deployment()["schedules"]))
        assert deployment()["paused"] and not deployment()["schedules"][0]["active"]

        standalone.configure(normalize="minmax")
        wait_for(lambda: not deployment()["schedules"])
        wait_for(lambda: not ended("PENDING", "RUNNING"))
        start = f"{address}/create_flow_run"
        trial_of = {"parameters": {"overrides": {"columns.age": "log"}}}
        by_hand = {prefect_api(start, trial_of, **access)["id"] for _ in range(2)}
        wait_for(lambda: by_hand <= {run["id"] for run in ended("COMPLETED")}, TWO_RUNS)
        trial = wait_for(
            lambda: [
                run for run in standalone.runs() if run.data.tags.get("ducknorm.status") == "trial"
            ]
        )[0]
        assert (trial.data.params["method.age"], trial.data.params["method.area"]) == (
            "log",
            "minmax",
        )
    finally:
        serve.terminate()
        serve.communicate(timeout=90)
    assert serve.returncode == 0 and not standalone.processes()
    assert not proxy.received
