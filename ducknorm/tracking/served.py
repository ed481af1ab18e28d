"""What MLflow calls when it loads a logged fit as a pyfunc model.

This file is copied into each model beside the maths, so it may import nothing else of ducknorm.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from ducknorm.errors import InputError
from ducknorm.transforms import serialize
from ducknorm.transforms.evaluation.target import back_transform
from ducknorm.transforms.frames.apply import apply_to_frame, warn
from ducknorm.transforms.frames.pandas import PandasFrame
from ducknorm.transforms.predictions import Predictions, refuse_both, target_fit
from ducknorm.transforms.table_fit import TableFit


class ServedFit:
    def __init__(self, fit: TableFit) -> None:
        self.fit = fit

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Normalize the fitted columns, or with `{"inverse": true}` turn them back.

        With `{"inverse_target": true}`, turn predictions into the target's units instead.
        """
        inverse = bool(params and params.get("inverse"))
        inverse_target = bool(params and params.get("inverse_target"))
        if isinstance(model_input, dict):
            model_input = {key: np.atleast_1d(value) for key, value in model_input.items()}
        elif isinstance(model_input, np.ndarray) and model_input.dtype == object:
            model_input = model_input.tolist()
        frame = PandasFrame(pd.DataFrame(model_input))
        try:
            refuse_both(inverse, inverse_target, "inverse and inverse_target")
            if inverse_target:
                result = _in_target_units(target_fit(self.fit), frame)
            else:
                result = apply_to_frame(self.fit, frame, inverse)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # A server would write NaN, which is not JSON. It writes None and pandas' NA as null.
        for position in np.flatnonzero(result.isna().any().to_numpy()):
            column = result.iloc[:, position]
            if column.dtype.kind == "f":
                result.isetitem(position, column.astype("Float64"))
            else:
                result.isetitem(position, column.astype(object).where(column.notna(), None))
        return result


def _in_target_units(fit: TableFit, frame: PandasFrame) -> pd.DataFrame:
    predictions = Predictions.find(fit, frame.names)
    warn(predictions.warnings)
    values, _ = frame.matrix([predictions.column], {})
    kept = [i for i, column in enumerate(frame.names) if predictions.passes_through(column)]
    result = frame.data.iloc[:, kept]
    result.insert(len(kept), predictions.target, back_transform(fit.blocks[0].overall, values[0]))
    return result


def _load_pyfunc(path: str) -> ServedFit:
    return ServedFit(serialize.loads(Path(path).read_bytes(), path))
