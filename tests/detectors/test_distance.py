import numpy as np
import pytest
from clean_data import CLEAN

from anomaly.detectors.distance import RunningDistance


def lower_quantile(values, level):
    return np.quantile(values, level, method="lower") if len(values) else 0.0


def plain_distances(column):
    """The definition, with whole lists and no rings."""
    values, residuals, jumps, steps, distances = [], [], [], [], []
    calm = 0
    for value in column:
        distance, moved = 0.0, False
        if values and not np.isnan(value):
            least = lower_quantile(steps[-9:], 0.5) if len(steps) >= 2 else 0.0
            scale = max(lower_quantile(residuals[-256:], 0.9) / 1.645, least)
            jump_scale = max(lower_quantile(jumps[-256:], 0.9) / 1.645, least)
            expected, recent = lower_quantile(values[-256:], 0.5), lower_quantile(values[-7:], 0.5)
            if abs(recent - expected) > 4 * jump_scale:
                expected = lower_quantile(values[-21:], 0.5)
            if abs(recent - expected) > 0.9 * jump_scale and abs(value - recent) < abs(value - expected):
                expected = recent
            residual, last, before = abs(value - expected), values[-1], values[-2:][0]
            if 0 < jump_scale < 0.7 * scale:
                returning = abs(last - before) > 3 * jump_scale and abs(value - before) < abs(value - last)
                expected, scale = (before, 2 * jump_scale) if returning else (last, jump_scale)
            elif scale == 0:
                scale, moved = (
                    1 / max(1, (calm - 30) / 25) if expected in (0, 1) else abs(expected) / 1000,
                    residual > 0,
                )
            distance = abs(value - expected) / scale if len(residuals) >= 16 else 0.0
            if not (value == last == before and lower_quantile(jumps[-256:], 0.5) > 0):
                steps += [residual] if residual and residuals[-1:] == [0] else []
                residuals.append(residual)
                jumps.append(abs(value - last))
        values += [] if np.isnan(value) else [value]
        distances.append(distance)
        calm = 0 if moved else calm + 1
    return distances


def with_holes_and_spikes(kind):
    rng = np.random.default_rng(3)
    rows = CLEAN[kind](rng, (700, 1))
    rows[rng.random(700) < 0.05] = np.nan
    rows[[300, 500]] += 40
    return rows


@pytest.mark.parametrize("kind", CLEAN)
def test_distances_match_a_plain_twin(kind):
    rows = with_holes_and_spikes(kind)
    np.testing.assert_allclose(
        RunningDistance().run(rows, True).strangeness[:, 0], plain_distances(rows[:, 0]), rtol=1e-12
    )


def test_judging_changes_nothing_and_saved_arrays_resume_exactly():
    rows = np.hstack([with_holes_and_spikes(kind) for kind in ("walk", "poisson")])
    whole, detector = RunningDistance().run(rows, True).strangeness, RunningDistance()
    detector.run(rows[:1], True)
    for at in range(1, len(rows)):
        detector = RunningDistance(detector.arrays()) if at % 37 == 0 else detector
        np.testing.assert_array_equal(detector.run(rows[at : at + 1], False).strangeness[0], whole[at])
        detector.run(rows[at : at + 1], True)


def test_on_a_constant_a_wobble_ranks_far_below_a_jump():
    detector = RunningDistance()
    detector.run(np.full((200, 1), 20.5), True)
    rounding, wobble, jump = detector.run(np.array([[20.5 + 4e-15], [20.501], [30.0]]), False).strangeness[:, 0]
    assert rounding == 0 and wobble < 1 and jump > 100
