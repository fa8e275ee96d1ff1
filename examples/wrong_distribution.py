"""What a wrongly assumed distribution does to the share of ordinary values that is flagged.

Probabilities taken from the assumed distribution are only as right as it is. A tail fitted to the surprisals
needs only their order to be sensible, and stays near alpha either way.
"""

from itertools import product

import numpy as np
from scipy import stats

from anomaly.stats.surprisals import surprisals
from anomaly.stats.tails import tail_probabilities

ALPHA = 0.01
SAMPLES, SIZE = 20, 1000
DISTRIBUTIONS = {"normal": stats.norm(), "t(4)": stats.t(4)}
TAILS = ("assumed", "empirical", "gpd", "auto")

print(f"Share flagged at alpha = {ALPHA}, over {SAMPLES} samples of {SIZE} values with no anomalies")
print(*(f"{title:>10}" for title in ("data", "model", *TAILS)))
for (truth, source), (guess, model) in product(DISTRIBUTIONS.items(), repeat=2):
    samples = surprisals(source.rvs((SAMPLES, SIZE), random_state=np.random.default_rng(0)), model)
    flags = [[tail_probabilities(sample, tail, distribution=model) < ALPHA for sample in samples] for tail in TAILS]
    print(f"{truth:>10} {guess:>10}", *(f"{np.mean(flagged):10.4f}" for flagged in flags))
