"""Few false alarms, and no masking."""

import numpy as np
import pytest
from clean_data import CLEAN, CONTINUOUS
from feeding import flagged, noise, verdicts_on

PRESETS = ["default", "light"]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("columns", "n_series"), [(1, 8), (50, 5)])
@pytest.mark.parametrize("kind", CLEAN)
def test_clean_streams_are_flagged_at_about_alpha(kind, columns, n_series, preset):
    probabilities = []
    for seed in range(100, 100 + n_series):
        verdicts = verdicts_on(CLEAN[kind](np.random.default_rng(seed), (3000, columns)), preset=preset, alpha=0.001)
        assert all(verdict.anomaly == (verdict.probability < 0.001) for verdict in verdicts[49:])
        probabilities.append([verdict.probability for verdict in verdicts[49:]])
    for length, alpha in [(500, 0.01), (3000, 0.01), (3000, 0.001)]:
        share = (np.array(probabilities)[:, : length - 49] < alpha).mean()
        assert (alpha / 4 if kind in CONTINUOUS else 0) <= share <= 2 * alpha


@pytest.mark.parametrize(("mean", "columns"), [(0.6, 1), (1, 1), (1, 3), (10, 1)])
def test_small_counts_keep_to_the_default_alpha_and_a_surge_is_flagged(mean, columns):
    n_series, length, false_alarms = 16, 4000, 0
    for seed in range(200, 200 + n_series):
        counts = np.random.default_rng(seed).poisson(mean, (length + 1, columns))
        counts[length, 0] = mean + 12 * mean**0.5
        *earlier, last = flagged(verdicts_on(counts, preset="light"))
        assert last == length
        false_alarms += len(earlier)
    assert false_alarms <= 1.5 * 1e-4 * n_series * length


def test_alpha_moves_the_flags_and_not_the_probabilities():
    loose, strict = (verdicts_on(noise(600), alpha=alpha) for alpha in (0.05, 1e-6))
    assert [verdict.probability for verdict in loose] == [verdict.probability for verdict in strict]
    assert len(flagged(loose)) > 10 and not flagged(strict)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("columns", "size", "places"),
    [(1, 40, [49]), (1, 12, [149]), (50, 12, [149]), (1, 12, [149, 230, 310, 390, 498])],
)
def test_spikes_are_flagged_on_their_own_rows(preset, columns, size, places):
    successes = []
    for seed in range(1000, 1100):
        rows = noise(places[-1] + 2, columns, seed)
        rows[places, -1] += size
        verdicts = verdicts_on(rows, preset=preset)
        successes.append(
            all(
                [reason.column for reason in verdicts[at].reasons[:1]] == [f"c{columns - 1}"]
                and not (verdicts[at - 1].anomaly or verdicts[at + 1].anomaly)
                for at in places
            )
        )
    assert np.mean(successes) >= 0.95
