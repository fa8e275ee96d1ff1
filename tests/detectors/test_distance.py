import numpy as np
import pytest
from clean_data import CLEAN

from anomaly.detectors.running.distance import RunningDistance


def lower_quantile(values, level):
    return np.quantile(values, level, method="lower") if len(values) else 0.0


def are_steady(times, now):
    waits = np.diff(times)
    in_step = times[2:][abs(np.log2(waits[1:] / waits[:-1])) < 1]
    return len(times) >= 8 and len(in_step) > 0.65 * len(times) and now - in_step[-1] <= 3 * (in_step[-1] - times[0])


def without_routine(values, gaps, distances):
    """A far value counts as 0 where eight of the last 32 jumps landed, if they came often or at a steady pace;
    and within the spread of steady jumps to its side."""
    jumps, noise, staying, was_far = [], 4.0, False, False
    for now, (value, gap, distance) in enumerate(zip(values, gaps, distances, strict=True)):
        times, landings, sizes = np.reshape(jumps[-32:], (-1, 3)).T
        near, on_its_side = times[abs(value - landings) < 0.33 * sizes], abs(value - landings) < np.maximum(sizes, gap)
        often, steady = np.sum((np.diff(near, prepend=0) > 30) & (now - near < 4000)) >= 8, are_steady(near, now)
        if are_steady(times[on_its_side], now):
            usual = np.median(landings[on_its_side])
            steady |= abs(value - usual) < 6 * np.median(abs(landings[on_its_side] - usual))
        excused = 0.0 if distance > noise and (often or steady) else distance
        staying = staying and abs(value - jumps[-1][1]) < jumps[-1][2] / 2
        if distance > noise and not staying:
            jumps, staying = [*jumps, (now, value, gap)], True
        noise = max(noise * (1 + 0.1 * ((noise < excused < 2 * noise and not was_far) - 5e-4)), 4.0)
        was_far = distance > 4
        yield excused


def plain_distances(column):
    """The definition, with whole lists and no rings."""
    values, residuals, jumps, steps, distances = [], [], [], [], []
    calm, first_calm, judged, amounts = 0, 0, {}, {}
    for value in column:
        distance, moved, in_early_burst = 0.0, False, False
        if values and not np.isnan(value):
            known = len(steps) >= np.clip(first_calm // 300, 2, 8)
            least = lower_quantile(steps[-32:], 0.5) if known else 0.0
            scale = max(lower_quantile(residuals[-256:], 0.9) / 1.645, least)
            jump_scale = max(lower_quantile(jumps[-256:], 0.9) / 1.645, least)
            expected, recent = lower_quantile(values[-256:], 0.5), lower_quantile(values[-7:], 0.5)
            if abs(recent - expected) > 4 * jump_scale:
                expected = lower_quantile(values[-21:], 0.5)
            if abs(recent - expected) > 0.9 * jump_scale and abs(value - recent) < abs(value - expected):
                expected = recent
            residual, last, before = abs(value - expected), values[-1], values[-2:][0]
            resting = lower_quantile(residuals[-256:], 0.5) == 0
            of_constant = 1 / max(1, (calm - 30) / 25) if expected in (0, 1) else abs(expected) / 1000
            if 0 <= value < expected / 2 and resting and 200 * len(steps) <= len(values):
                scale, moved = of_constant, True
            elif 0 < jump_scale < 0.7 * scale:
                returning = abs(last - before) > 3 * jump_scale and abs(value - before) < abs(value - last)
                expected, scale = (before, 2 * jump_scale) if returning else (last, jump_scale)
            elif scale == 0:
                second = len(steps) == 1 and residuals[-1] == 0 and steps[0] / 20 < residual < steps[0] * 20
                soon = len(values) < (2000 if residual == 1 else 400)
                scale, moved = residual if second and soon else of_constant, residual > 0
                in_early_burst = len(steps) > 0 and len(values) >= 200 and calm < 21
            distance = abs(value - expected) / scale if len(residuals) >= 16 else 0.0
            if len(residuals) >= 16:
                judged[len(distances)] = value, abs(value - expected), distance
                usual = lower_quantile(steps[-32:], 0.5 if len(steps) > 2 else 1.0)
                if resting and known and lower_quantile(steps[-32:], 0.1) < 0.95 * usual:
                    amounts[len(distances)] = min(len(steps) / 12, 1)
            if not (value == last == before and lower_quantile(jumps[-256:], 0.5) > 0):
                steps += [residual] if residual and residuals[-1:] == [0] and not in_early_burst else []
                first_calm = first_calm or (len(values) if steps else 0)
                residuals.append(residual)
                jumps.append(abs(value - last))
        values += [] if np.isnan(value) else [value]
        distances.append(distance)
        calm = 0 if moved else calm + 1
    distances = np.array(distances)
    distances[list(judged)] = list(without_routine(*zip(*judged.values(), strict=True)))
    for row, weight in amounts.items():
        distances[row] = min(distances[row], 2 + 2 * weight * (max(2 * distances[row], 4) ** 0.5 - 2))
    return distances


def with_holes_and_spikes(kind):
    rng = np.random.default_rng(3)
    rows = CLEAN[kind](rng, (700, 1))
    rows[rng.random(700) < 0.05] = np.nan
    rows[[300, 500]] += 40
    rows[320::30] += 90
    return rows


@pytest.mark.parametrize("kind", CLEAN)
def test_distances_match_a_plain_twin(kind):
    rows = with_holes_and_spikes(kind)
    np.testing.assert_allclose(
        RunningDistance().run(rows, True).strangeness[:, 0], plain_distances(rows[:, 0]), rtol=1e-12
    )


def test_bursts_after_a_long_calm_match_the_twin():
    column = np.zeros(2500)
    column[1300::100] = np.random.default_rng(0).integers(5, 50, 12)
    found = RunningDistance().run(column[:, None], True).strangeness[:, 0]
    np.testing.assert_allclose(found, plain_distances(column), rtol=1e-12)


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
