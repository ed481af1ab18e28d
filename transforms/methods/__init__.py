"""The registry. A method is a function from its options to a `Method`."""

from collections.abc import Callable

from ducknorm.transforms.methods.asinh import asinh
from ducknorm.transforms.methods.base import Method
from ducknorm.transforms.methods.boxcox import boxcox
from ducknorm.transforms.methods.curve import curve
from ducknorm.transforms.methods.decimal import decimal
from ducknorm.transforms.methods.log import log
from ducknorm.transforms.methods.maxabs import maxabs
from ducknorm.transforms.methods.minmax import minmax
from ducknorm.transforms.methods.none import none
from ducknorm.transforms.methods.quantile import quantile
from ducknorm.transforms.methods.robust import robust
from ducknorm.transforms.methods.sqrt import sqrt
from ducknorm.transforms.methods.winsorize import winsorize
from ducknorm.transforms.methods.yeojohnson import yeojohnson
from ducknorm.transforms.methods.zscore import zscore

METHODS: dict[str, Callable[..., Method]] = {
    "zscore": zscore,
    "minmax": minmax,
    "decimal": decimal,
    "maxabs": maxabs,
    "robust": robust,
    "log": log,
    "sqrt": sqrt,
    "asinh": asinh,
    "boxcox": boxcox,
    "yeojohnson": yeojohnson,
    "quantile": quantile,
    "winsorize": winsorize,
    "curve": curve,
    "none": none,
}
