"""The recursion of exponential smoothing and its likelihood (Hyndman et al., 2008).

A model is a row of whole numbers, and its parameters are a row of floats, indexed by the names below.
"""

import math

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers

ERROR, TREND, SEASON, PERIOD = range(4)
NONE, ADDITIVE, MULTIPLICATIVE, DAMPED = range(4)
ALPHA, BETA, GAMMA, PHI, LEVEL, SLOPE, SEASONALS = range(7)
"""The first four smooth. The others are initial states; the seasonal ones start with that of the first place."""
MEAN, BASE, OLD_SLOPE, SEASONAL = range(4)
"""The columns of a trace: the forecast of a place, the same without its season, and two states that went into it."""

LEAST_ERROR = 1e-12
"""Added to errors in quadrature, for values of at most 1, so that rounding does not decide among perfect fits."""


@inlined
def smoothing_of(model: Integers, parameters: Floats) -> tuple[float, float, float, float]:
    """Alpha, beta, gamma and phi, with those that the model lacks made neutral."""
    return (
        parameters[ALPHA],
        parameters[BETA] * (model[TREND] != NONE),
        parameters[GAMMA] * (model[SEASON] != NONE),
        parameters[PHI] if model[TREND] == DAMPED else 1.0,
    )


@kernel
def run(values: Floats, model: Integers, parameters: Floats, trace: Floats) -> tuple[float, float]:
    """Minus twice the log likelihood, without constants and infinite where undefined, and the sum of squared errors.

    Fills `trace`, which has a period more rows than there are values. Through a hole the states run on uncorrected.
    """
    alpha, beta, gamma, phi = smoothing_of(model, parameters)
    relative, scaled, period = model[ERROR] == MULTIPLICATIVE, model[SEASON] == MULTIPLICATIVE, model[PERIOD]
    level, slope = parameters[LEVEL], parameters[SLOPE]
    for place in range(period):
        trace[place, SEASONAL] = parameters[SEASONALS + place]
    seen, squares, logs, product = 0, 0.0, 0.0, 1.0
    for place in range(len(values)):
        trace[place, OLD_SLOPE] = slope
        slope *= phi
        level += slope
        seasonal = trace[place, SEASONAL]
        mean = level * seasonal if scaled else level + seasonal
        trace[place, MEAN], trace[place, BASE] = mean, level
        if not math.isnan(values[place]):
            miss = error = values[place] - mean
            step = miss / seasonal if scaled else miss
            seasonal += gamma * (miss / level if scaled else miss)
            level += alpha * step
            slope += beta * step
            if relative:
                error /= mean
                product *= max(mean, 0.0)  # an error relative to a negative forecast means nothing
                if not 1e-50 < product < 1e50:  # a logarithm at every place would double the cost
                    logs += math.log(product)
                    product = 1.0
            squares += error * error
            seen += 1
        trace[place + period, SEASONAL] = seasonal
    squares += seen * LEAST_ERROR**2
    deviance = seen * math.log(squares) + 2 * (logs + math.log(product))
    return deviance if math.isfinite(deviance) else math.inf, squares


@kernel
def forecast(values: Floats, model: Integers, parameters: Floats, trace: Floats, sigma: float, sd: Floats) -> None:
    """Fill `trace`, and `sd` with the deviation of each forecast, which grows with the holes just before it."""
    run(values, model, parameters, trace)
    alpha, beta, gamma, phi = smoothing_of(model, parameters)
    holes, reach, variance = 0, 0.0, 1.0
    for place in range(len(values)):
        one_step = sigma * abs(trace[place, MEAN]) if model[ERROR] == MULTIPLICATIVE else sigma
        sd[place] = max(one_step, LEAST_ERROR) * math.sqrt(variance)
        if math.isnan(values[place]):
            holes += 1
            reach = phi * (reach + 1)
            effect = alpha + beta * reach + gamma * (holes % model[PERIOD] == 0)
            variance += effect * effect
        else:
            holes, reach, variance = 0, 0.0, 1.0
