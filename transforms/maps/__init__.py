"""Fitted increasing functions. Each knows its forward, inverse, JSON and SQL."""

from ducknorm.transforms.maps.affine import Affine
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.maps.clip import Clip
from ducknorm.transforms.maps.curves import Asinh, Log, SignedLog, SignedRoot
from ducknorm.transforms.maps.piecewise import Piecewise
from ducknorm.transforms.maps.power import Power
from ducknorm.transforms.maps.tails import Tails

__all__ = [
    "Affine",
    "Asinh",
    "Clip",
    "Log",
    "Map",
    "Piecewise",
    "Power",
    "SignedLog",
    "SignedRoot",
    "Tails",
]

KINDS: dict[str, type[Map]] = {
    cls.kind: cls
    for cls in (Affine, Asinh, Clip, Log, Piecewise, Power, SignedLog, SignedRoot, Tails)
}
