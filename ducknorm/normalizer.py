"""`TableNormalizer`: the pipeline's normalizers as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._set_output import _get_output_config

from ducknorm import normalizer_inputs as inputs
from ducknorm.errors import InputError
from ducknorm.transforms import serialize
from ducknorm.transforms.describe import describe_all
from ducknorm.transforms.evaluation.classes import Task, named_task
from ducknorm.transforms.evaluation.models import Model, named_model
from ducknorm.transforms.evaluation.target import back_transform
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.fitter import fit_warnings
from ducknorm.transforms.frames import Frame, NumpyFrame, as_frame
from ducknorm.transforms.frames.apply import apply_to_frame, checked_apply, warn
from ducknorm.transforms.frames.numbers import holds_numbers
from ducknorm.transforms.frames.source import FrameSource
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.missing_values import parse_codes, without_codes
from ducknorm.transforms.predictions import refuse_both
from ducknorm.transforms.recipe import (
    FillMissing,
    FitOptions,
    OnInvalid,
    OutOfRange,
    Policy,
    make_recipe,
    numeric_text_warning,
    parse_fill,
    unclaimed_texts,
    with_labels,
)
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.sql.export import predictions_sql, relation_sql, to_sql
from ducknorm.transforms.table_fit import TableFit


class TableNormalizer(TransformerMixin, BaseEstimator):
    """Normalizes the numeric columns of a pandas, Arrow, polars or NumPy table.

    Parameters
    ----------
    normalize : str, dict or list, default="auto"
        The method for every numeric column that is not named under `columns` or `keep`.
    columns : dict, optional
        From a name or glob to a method, `{method: options}`, or a list of steps.
    keep : str or list of str, optional
        Names or globs of columns to pass through.
    by : str or list of str, optional
        Each group of these columns gets its own fit.
    fit_where : str or callable, optional
        The rows to learn from: a SQL condition, or a function from the table to a boolean mask.
    normalize_target : str, dict or list, optional
        The method that `transform_target` applies to `y`.
    out_of_range : {"extend", "clip", "missing", "error"}, default="extend"
        What happens to values outside the fitted range.
    on_invalid : {"error", "missing"}, default="error"
        What happens to infinities, and to values outside a method's domain.
    missing_values : list of numbers, or dict, optional
        Codes such as -999 that mean missing: in every normalized column, or by name or glob.
    fill_missing : {"median"}, optional
        Gives a feature's missing values the median of its fitted rows. Unset leaves them missing.
    model : {"ridge", "bayesian_ridge", "knn"}, default="ridge"
        The model that `auto` chooses for. For classes, the ridge models are a logistic regression.
    task : {"regression", "classification"}, optional
        What `y` is. Unset, text, booleans and two different numbers are classes.
    evaluate_with : str or list of str, optional
        Names or globs of kept or categorical columns that your model also sees.

    Examples
    --------
    >>> TableNormalizer("minmax").fit([[125_000], [925_000]]).transform([[300_000]])
    array([[0.21875]])
    """

    def __init__(
        self,
        normalize: Any = "auto",
        *,
        columns: Mapping[str, Any] | None = None,
        keep: Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        fit_where: Any = None,
        normalize_target: Any = None,
        out_of_range: OutOfRange = "extend",
        on_invalid: OnInvalid = "error",
        missing_values: Any = None,
        fill_missing: FillMissing | None = None,
        model: Model = "ridge",
        task: Task | None = None,
        evaluate_with: str | Sequence[str] | None = None,
    ) -> None:
        self.normalize = normalize
        self.columns = columns
        self.keep = keep
        self.by = by
        self.fit_where = fit_where
        self.normalize_target = normalize_target
        self.out_of_range = out_of_range
        self.on_invalid = on_invalid
        self.missing_values = missing_values
        self.fill_missing = fill_missing
        self.model = model
        self.task = task
        self.evaluate_with = evaluate_with

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X`. Only `auto`, `monotone` and `normalize_target` look at `y`."""
        self._learn(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        frame, source = self._learn(X, y)
        fit = self.fit_
        all_seen_and_valid = self.fit_where is None and self.on_invalid == "error"
        if not all_seen_and_valid or fit.columns != list(source.recipe.specs):
            return apply_to_frame(fit, frame)
        values, _ = fit.apply(source.features, fit.columns, in_place=source.is_copy, trusted=True)
        return frame.with_columns(fit.columns, values, {})

    def transform(self, X: Any) -> Any:
        """Return a table of the same kind. Columns are matched by name; others pass through."""
        fit, frame = self._fitted, self._frame(X)
        as_fitted = frame.names == list(fit.inputs)
        if not as_fitted and _get_output_config("transform", self)["dense"] != "default":
            frame = inputs.in_fitted_order(X, frame, list(fit.inputs))
        return apply_to_frame(fit, frame)

    def inverse_transform(self, X: Any) -> Any:
        """Turn any subset of the normalized columns back into their original units."""
        return apply_to_frame(self._fitted, self._frame(X), inverse=True)

    def transform_target(self, y: Any) -> np.ndarray:
        """Apply `normalize_target` to `y`."""
        fit, column = self._fitted, self._target_column
        values = inputs.vector(y, "y")[None]
        values = without_codes(values, [fit.source_of(column)], fit.missing_values, {})
        return checked_apply(fit, Batch(values), [column], inverse=False, in_place=True)[0]

    def inverse_target(self, predictions: Any, residuals: Any = None) -> np.ndarray:
        """Turn predictions of the normalized target into its units, within its fitted range.

        Pass your model's `residuals`, in normalized units, to estimate the mean by Duan's
        smearing. Without them the result estimates the median.
        """
        chain = self._fitted.places[self._target_column][0].overall
        errors = None if residuals is None else inputs.vector(residuals, "residuals")
        if errors is not None and not np.isfinite(errors).any():
            raise InputError("residuals holds no numbers. Pass your model's, or leave it out.")
        return back_transform(chain, inputs.vector(predictions, "predictions"), errors)

    def summary(self) -> pd.DataFrame:
        """Return what was learned: a row for each column, and for each group."""
        return pd.DataFrame(describe_all(self._fitted))

    def to_sql(
        self,
        table: str,
        *,
        inverse: bool = False,
        inverse_target: bool = False,
        columns: Sequence[str] | None = None,
    ) -> str:
        """Return a DuckDB query that normalizes `table`, or only some of its `columns`.

        With `inverse_target` it turns predictions in `<target>_normalized` into the target.
        """
        refuse_both(inverse, inverse_target, "inverse and inverse_target")
        if inverse_target and columns is not None:
            raise InputError("inverse_target changes only the predictions. Leave columns out.")
        if inverse_target:
            return predictions_sql(self._fitted, relation_sql(table))
        return to_sql(self._fitted, relation_sql(table), inverse, columns)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(serialize.dumps(self._fitted), encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a fit from `save` or `ducknorm export`. Its parameters pin the fitted methods."""
        fit = serialize.loads(Path(path).read_bytes(), str(path))
        methods = {name: fit.places[name][0].spec.written() for name in fit.columns}
        normalizer = cls(
            "none",
            normalize_target=methods.pop(fit.target_column or "", None),
            columns=methods,
            by=list(fit.grouping.columns) if fit.grouping else None,
            out_of_range=fit.policy.out_of_range,
            on_invalid=fit.policy.on_invalid,
            missing_values={c: codes for c, codes in fit.missing_values.items() if c in methods}
            or None,
            fill_missing=fit.fill_missing,
        )
        positional = NumpyFrame(np.empty((0, len(fit.inputs)))).names
        normalizer._adopt(fit, named=list(fit.inputs) != positional)
        return normalizer

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = list(self._fitted.inputs)
        if input_features is not None:
            if len(input_features) != len(names):
                raise InputError(
                    f"input_features should have length equal to number of features ({len(names)})"
                )
            if hasattr(self, "feature_names_in_") and list(input_features) != names:
                raise InputError("input_features is not equal to feature_names_in_")
            names = list(input_features)
        added = [self.fit_.target_column] if self.fit_.target in self.fit_.inputs else []
        return np.array(names + added, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = super().__repr__(N_CHAR_MAX)
        if not hasattr(self, "fit_"):
            return text
        shown = [f"{name}: {self.fit_.description_of(name)}" for name in self.fit_.columns[:8]]
        more = len(self.fit_.columns) - len(shown)
        return f"{text} <fitted {', '.join(shown)}{f', and {more:,} more' if more else ''}>"

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fit as its JSON, which every later release opens."""
        state = dict(super().__getstate__())
        return state | {"fit_": serialize.dumps(self.fit_)} if "fit_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        fit = {"fit_": serialize.loads(state["fit_"], "the pickled fit")} if "fit_" in state else {}
        super().__setstate__(state | fit)

    def _learn(self, X: Any, y: Any) -> tuple[Frame, FrameSource]:
        options = self._options()
        frame = as_frame(X) or inputs.array_frame(X, lone_column=y is None)
        if not frame.rows:
            raise InputError("X has no rows, and a fit needs at least one.")
        kinds = frame.kinds()
        target = inputs.target_of(y, frame) if y is not None and options.uses_target else None
        if target is None:
            recipe = make_recipe(options, kinds)
            if need := recipe.needs_target():
                raise InputError(f"{need} needs a target: call fit(X, y).")
        else:
            name = inputs.target_name(y, frame)
            recipe = make_recipe(replace(options, target=name), {**kinds, name: target.kind})
            recipe = with_labels(recipe) if target.are_codes else recipe
        learn = inputs.fit_rows(self.fit_where, X, frame)
        source = FrameSource(frame, kinds, recipe, target.values if target else None, learn)
        self._adopt(fit_table(source.recipe, source).fit, named=not isinstance(frame, NumpyFrame))
        if "text" in kinds.values():
            texts = unclaimed_texts(options, recipe, kinds)
            warn(numeric_text_warning([c for c in texts if holds_numbers(frame.column(c))]))
        if recipe.has_planners:
            warn(source.samples().warnings)
        warn(fit_warnings(self.fit_, name_groups=True))
        return frame, source

    def _options(self) -> FitOptions:
        target_spec = Spec.parse(self.normalize_target)
        return FitOptions(
            normalize=Spec.parse(self.normalize),
            columns={str(name): Spec.parse(spec) for name, spec in (self.columns or {}).items()},
            keep=inputs.names(self.keep),
            by=inputs.names(self.by),
            target=None,
            target_spec=None if target_spec.label == "none" else target_spec,
            policy=Policy(self.out_of_range, self.on_invalid),
            model=named_model(self.model, "model"),
            missing_values=parse_codes(self.missing_values),
            task=self.task and named_task(self.task),
            context=inputs.names(self.evaluate_with),
            fill_missing=parse_fill(self.fill_missing),
        )

    def _adopt(self, fit: TableFit, named: bool) -> None:
        self.fit_, self.n_features_in_ = fit, len(fit.inputs)
        if named:
            self.feature_names_in_ = np.array(list(fit.inputs), object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _frame(self, X: Any) -> Frame:
        fitted = list(self._fitted.inputs)
        frame = as_frame(X)
        if frame is None or not (hasattr(self, "feature_names_in_") or fitted[0] in frame.index):
            return inputs.by_position(X, frame, fitted)
        return frame

    @property
    def _fitted(self) -> TableFit:
        if not hasattr(self, "fit_"):
            raise NotFittedError("This TableNormalizer is not fitted yet. Call fit first.")
        return self.fit_

    @property
    def _target_column(self) -> str:
        if (column := self._fitted.target_column) is None:
            raise InputError(
                "this fit has no normalized target. Set normalize_target and fit with y."
            )
        return column
