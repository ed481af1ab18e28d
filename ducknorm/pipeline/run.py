"""One run of a pipeline, as steps that a flow calls in order."""

from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from ducknorm.engines import passes
from ducknorm.engines.local import Engine
from ducknorm.errors import listed
from ducknorm.expectations import user_checks
from ducknorm.pipeline import blueprint, history, judging, recording
from ducknorm.pipeline.learning import Learner, drifted
from ducknorm.pipeline.reading import Reading, survey
from ducknorm.pipeline.request import Request, progress
from ducknorm.report.markdown import markdown
from ducknorm.report.page import page
from ducknorm.result import Outcome, Status, Summary
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import FIT_FILE, MODEL_RUN, SUMMARY_FILE, Store
from ducknorm.transforms import serialize
from ducknorm.transforms.fitter import fit_warnings
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.outputs import Stamp, open_output
from ducknorm.warehouse.source import open_source, require_files, with_fit_where
from ducknorm.warehouse.writing import Shape

REPORT_FILE = "report.html"


class Run:
    """Holds the pipeline's lock and the database from `open` until it is closed."""

    def __init__(self, request: Request, dask_client: Any = None) -> None:
        self.request, self.config, self.dask_client = request, request.config, dask_client
        self.say = progress.get()
        self.outcome = Outcome(self.config.name)
        self.tags: dict[str, str] = {}
        self.recorder: Recorder | None = None
        self.learner: Learner | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._held:
            if error and self.recorder and self.outcome.status != "published":
                with suppress(Exception):  # MLflow may be what failed; the next run then closes it
                    self.recorder.end(
                        "error", self.config.variables.hide(str(error) or type(error).__name__)
                    )

    def open(self) -> None:
        """Take the locks, find the source and the output, and mend what a killed run left."""
        config, hold, timeout = (
            self.config,
            self._held.enter_context,
            self.config.settings.lock_timeout,
        )
        require_files(config)
        scratch = hold(config.state.exclusive(config.name, timeout, self.say))
        writes = bool(config.output.table) and not self.request.trial
        warehouse = hold(
            closing(
                Warehouse(config.database, scratch, write=writes, timeout=timeout, waiting=self.say)
            )
        )
        self.say("opening the source")
        self.snapshot = open_source(warehouse, config)
        self.output = open_output(warehouse, config, self.request.trial)
        stamp = history.claim(self.output, self.request)
        self.output.start_discarding()
        self._held.callback(self._discard)
        self.store = Store(config.state, config.name)
        self.published = history.mend(self.store, stamp)
        if self.request.command == "run":
            self.snapshot = with_fit_where(warehouse, config, self.snapshot)
        warehouse.bound_memory(len(self.snapshot.types))
        self.engine = Engine(warehouse.connection, self.snapshot, self.say)
        if self.dask_client:
            from ducknorm.engines.dask import ClusterEngine

            self.engine = ClusterEngine(
                self.dask_client, warehouse.connection, self.snapshot, config, self.say
            )
        self.outcome = replace(
            self.outcome,
            rows=self.snapshot.rows,
            source=self.snapshot.label,
            output=self.output.label,
            tracking_uri=self.store.uri,
        )

    def read(self) -> None:
        """Survey the source, and settle whether an existing fit will serve."""
        self.earlier, reuse = history.starting_point(self.store, self.request, self.published)
        self.reused: TableFit | None = None
        if reuse == "never":
            self._read(None)
            if (
                self.published
                and self.config.settings.refit != "always"
                and not self.request.rechoose
            ):
                self.outcome.notes.append("Refitted, because the config now asks for another fit.")
        elif reuse == "unless drifted" and self.earlier and self.earlier.fit:
            self._read(None)
            if moved := drifted(self.reading, self.earlier.fit):
                self.outcome.notes.append(f"Refitted, because {listed(moved)} drifted or changed.")
            else:
                self._read(self.earlier.fit)
        elif self.earlier:
            self._read(self.earlier.fit)
        self.outcome.warnings += self.reading.warnings()

    def _read(self, fit: TableFit | None) -> None:
        config, snapshot, inverse = self.config, self.snapshot, self.request.inverse
        if fit:
            self.reused = replace(fit, policy=config.settings.policy)
            layout = blueprint.for_applying(config, snapshot, self.engine, fit, inverse)
        else:
            layout = blueprint.for_fitting(config, snapshot, self.engine)
        computed = [layout.computed[layout.names[i]] for i in layout.positions]
        self.shape = Shape(snapshot.types, computed, layout.offsets if inverse else {})
        self.checks = user_checks.Configured()
        if not inverse:
            self.checks = user_checks.resolve(
                config, snapshot.kinds, layout.computed, lenient=self.request.command == "apply"
            )
        self.reading: Reading = survey(config, snapshot, self.engine, layout, fitting=True)

    def is_unchanged(self) -> bool:
        request, last = self.request, self.published
        if (
            not last
            or request.command == "apply"
            or request.force
            or request.rechoose
            or request.trial
            or request.from_run
        ):
            return False
        return (
            last.tag(history.CONFIG_DIGEST) == self.config.digest()
            and last.tag(history.SOURCE_DIGEST) == self.reading.digest
            and last.tag(history.OUTPUT_DIGEST) == self.output.fingerprint(staged=False)
            and last.summary is not None
            and self.store.version(None) is not None
        )

    def record_unchanged(self) -> Summary:
        """A small run of its own, so that MLflow shows that the schedule fired."""
        assert self.published and self.published.summary
        recorder, version = self._start_recording(), self.store.version(None)
        fresh = {
            "status": "unchanged",
            "run_id": recorder.id,
            "model_uri": version and self.store.uri_of(version),
        }
        summary = self.published.summary | fresh | {"notes": [], "tracking_uri": self.store.uri}
        recorder.log(
            metrics={
                key: value
                for key, value in self.published.run.data.metrics.items()
                if "/" not in key
            }
        )
        recorder.log(tags={MODEL_RUN: self.published.model_run})
        recorder.end("unchanged", markdown(summary))
        return summary

    def fit(self) -> None:
        if self.reused and self.earlier:
            self.fitted = self.reused
            self.outcome.notes.append(
                "Nothing was learned from these rows: the fit is that of run "
                f"{self.earlier.model_run}."
            )
            return
        self.say("choosing methods" if self.reading.recipe.has_planners else "fitting")
        self.learner = Learner(self.reading, self.earlier.fit if self.earlier else None)
        self.fitted = self.learner.fit(self.engine)
        self.outcome.warnings += fit_warnings(self.fitted)

    def evaluate(self) -> None:
        if self.learner:
            self.say("cross-validating")
            self.outcome.scores = self.learner.score()
            self.outcome.notes += self.learner.notes

    def transform(self) -> None:
        """Write the output where no reader looks."""
        self.stamp = Stamp(self.config.name, self._start_recording().id, self.request.command)
        sinks, layout = (
            self.output.stage(self.stamp, len(self.engine.parts)),
            self.reading.blueprint,
        )
        self.engine.require_shared([sink.path.parent for sink in sinks[:1] if sink.path], "output")
        job = partial(
            passes.stage,
            blueprint=layout,
            fit=self.fitted,
            shape=self.shape,
            inverse=self.request.inverse,
        )
        self.staged = self.engine.reduce(
            "transforming", [partial(job, sink=sink) for sink in sinks]
        )
        self.snapshot.confirm_unchanged()
        self.outcome.warnings += self.staged.tally.enforce(
            self.fitted, layout.names, self.request.inverse
        )

    def validate(self) -> bool:
        self.say("checking")
        relation, outcome = self.output.staged(), self.outcome
        self.evidence = judging.gather(
            self.reading,
            self.fitted,
            self.staged,
            self.engine,
            relation,
            self.request.inverse,
            outcome.scores,
        )
        self.verdict = judging.judge(
            self.config.name, self.evidence, self.checks, self.engine, relation
        )
        outcome.checks, outcome.columns = self.verdict.checks, self.verdict.columns
        self.passed = not any(check.blocks for check in outcome.checks)
        return self.passed

    def log(self) -> None:
        """Everything that the next run needs is in MLflow before the output names this run."""
        self.say("logging")
        assert self.recorder
        recorder, config, fit_json = self.recorder, self.config, serialize.dumps(self.fitted)
        status: Status = (
            "rejected" if not self.passed else "trial" if self.request.trial else "published"
        )
        tags = {
            history.CONFIG_DIGEST: config.digest(),
            history.LEARNING_DIGEST: config.learning_digest(),
            history.SOURCE_DIGEST: self.reading.digest,
        }
        if self.reused and self.earlier:
            tags[history.REUSED] = self.earlier.model_run
        if (
            self.earlier
            and self.reused
            and (self.request.command == "apply" or self.earlier.serves(self.reused))
        ):
            tags[MODEL_RUN] = self.earlier.model_run
            self.outcome.model_uri = self.earlier.model_uri
        else:
            # Before the metrics, or MLflow links each one to it.
            self.outcome.model_uri = recorder.model(fit_json)
        if status == "published":
            tags[history.OUTPUT_DIGEST] = self.output.fingerprint(staged=True)
        recorder.log(tags=tags)
        recording.log_findings(recorder, self.outcome, self.verdict.record)
        report = (
            recorder.local_path(REPORT_FILE) or config.state.make("reports") / f"{config.name}.html"
        )
        self.outcome.report = str(report)
        self.summary = recording.shareable(config, replace(self.outcome, status=status))
        files = {
            FIT_FILE: fit_json,
            SUMMARY_FILE: recording.as_json(self.summary),
            REPORT_FILE: page(self.summary, self.evidence),
        }
        recorder.files(
            files
            | (
                {"pinned.yaml": recording.pinned_yaml(config, self.fitted)}
                if self.fitted.choices
                else {}
            )
        )
        if not recorder.local_path(REPORT_FILE):
            report.write_text(files[REPORT_FILE], encoding="utf-8")

    def publish(self) -> None:
        self.say("publishing")
        self.output.publish(self.stamp)
        self.outcome.status = "published"
        if self.request.command == "run":
            version = self.store.make_current(self.store.client.get_run(self.stamp.run_id))
            self.summary["model_uri"] = self.store.uri_of(version)

    def finish(self) -> Summary:
        assert self.recorder
        self.recorder.end(self.summary["status"], markdown(self.summary))
        return self.summary

    def _start_recording(self) -> Recorder:
        self.recorder = Recorder(self.store, self.config, self.request.command)
        self.outcome.run_id = self.recorder.id
        self.recorder.log(tags=self.tags)
        recording.log_setup(self.recorder, self.reading)
        return self.recorder

    def _discard(self) -> None:
        with suppress(Exception):  # on a full disk, say; the next run discards it instead
            self.output.discard()
