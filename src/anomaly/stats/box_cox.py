"""Roots and logarithms as scales for a forecast (Box and Cox, 1964), and its errors and band on them."""

from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats

LARGEST = 1e150
# The deviations above a forecast from which its scale bends no more, or a heavy tail would lift the band out of sight.
_KNEE = 3.5


class PlainScale:
    def bent(self, values: Floats) -> Floats:
        return values

    def straightened(self, bent: Floats) -> Floats:
        return bent

    def errors(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return np.asarray(np.abs(values - mean))

    def reach(self, mean: Floats, sd: Floats, deviations: Floats) -> tuple[Floats, Floats]:
        return deviations * sd, deviations * sd


class BentScale(NamedTuple):
    """A power of 0 stands for the logarithm. Values within a `unit` of 0 are hardly bent.

    It runs downward from 0: below 0 ETS leaves out its multiplicative models, whose work the power does.
    """

    power: float
    unit: Floats | float

    def bent(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            logs = np.log1p(np.minimum(np.abs(values) / self.unit, LARGEST))
        return np.asarray(np.copysign(np.expm1(self.power * logs) / self.power if self.power else logs, -values))

    def straightened(self, bent: Floats) -> Floats:
        logs = np.log1p(self.power * np.abs(bent)) / self.power if self.power else np.abs(bent)
        with np.errstate(over="ignore"):
            return np.asarray(np.copysign(np.minimum(np.expm1(logs) * self.unit, LARGEST), -bent))

    def errors(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        """The distance of each value from its forecast, on this scale."""
        knee, step = self._knee(mean, sd)
        with np.errstate(all="ignore"):
            beyond = (_KNEE + (values - knee) / step) * sd
        return np.where((values > knee) & (step > 0), beyond, np.abs(self.bent(values) - mean))

    def reach(self, mean: Floats, sd: Floats, deviations: Floats) -> tuple[Floats, Floats]:
        """How far below and above the expected value lie those whose `errors` are that many `sd`."""
        middle, (knee, step) = self.straightened(mean), self._knee(mean, sd)
        lower, upper = self.straightened(mean + deviations * sd), self.straightened(mean - deviations * sd)
        return middle - lower, np.where(deviations > _KNEE, knee + (deviations - _KNEE) * step, upper) - middle

    def _knee(self, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """The value from which the scale goes on straight, and its rise for each `sd`."""
        knee = self.straightened(mean - _KNEE * sd)
        return knee, self.straightened(mean - (_KNEE + 1) * sd) - knee


Scale = PlainScale | BentScale


def scale_of(power: float, unit: Floats | float) -> Scale:
    return PlainScale() if power == 1 else BentScale(power, unit)
