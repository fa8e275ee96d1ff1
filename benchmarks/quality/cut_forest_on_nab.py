"""ROC AUC on NAB's realKnownCause files, by the protocol that anomstream-core publishes, beside its table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from datasets import Labelled, nab_files
from numpy.lib.stride_tricks import sliding_window_view
from report import print_table, run

from anomaly.detectors.cut.forest import RandomCutForest
from anomaly.detectors.neighbour_distance import NeighbourDistance
from anomaly.evaluation import roc_auc

LAGS, WARM_SHARE, SMOOTHING = 32, 0.15, 0.02
SEEDS = range(5)
FOLDER = "realKnownCause/"
ALL = "weighted by anomalous rows"
PEERS = ("anomstream codisp", "anomstream fast", "rrcf", "AWS Java")
PUBLISHED = {
    "ambient_temperature_system_failure": (0.813, 0.813, 0.734, 0.786),
    "cpu_utilization_asg_misconfiguration": (0.939, 0.953, 0.849, 0.906),
    "ec2_request_latency_system_failure": (0.739, 0.709, 0.481, 0.482),
    "machine_temperature_system_failure": (0.666, 0.578, 0.880, 0.883),
    "nyc_taxi": (0.721, 0.698, 0.571, 0.540),
    "rogue_agent_key_hold": (0.692, 0.145, 0.535, 0.633),
    "rogue_agent_key_updown": (0.721, 0.633, 0.657, 0.542),
    ALL: (0.776, 0.719, 0.748, 0.757),
}

# Given the warm rows, the rest and a seed: one or more named scores of the rest, learned from the warm rows alone.
Detector = Callable[[np.ndarray, np.ndarray, int], dict[str, np.ndarray]]


def cut_forest(warm: np.ndarray, rest: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    forest = RandomCutForest(n_estimators=100, max_samples=256, random_state=seed).fit(warm)
    return {"codisp": forest.codisp(rest), "fast": forest.anomaly_score(rest)}


def neighbours(warm: np.ndarray, rest: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    return {"neighbours": NeighbourDistance(random_state=seed).fit(warm).anomaly_score(rest)}


def both(warm: np.ndarray, rest: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    return neighbours(warm, rest, seed) | cut_forest(warm, rest, seed)


def variants(warm: np.ndarray, rest: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    settings = {"untrimmed": {"trim": 0}, "2 x 256": {"n_estimators": 2, "max_samples": 256}}
    scores = neighbours(warm, rest, seed)
    scores["its logarithm"] = np.log(scores["neighbours"] + 0.01)
    for name, changed in settings.items():
        scores[name] = NeighbourDistance(random_state=seed, **changed).fit(warm).anomaly_score(rest)
    return scores | {"forest, fast": RandomCutForest(random_state=seed).fit(warm).anomaly_score(rest)}


def measure(data: Path, detector: Detector = cut_forest, seeds: Sequence[int] = SEEDS) -> dict[str, dict[str, list]]:
    """For each file and then for `ALL`, each score's AUC under each seed."""
    return measure_files(nab_files(data, FOLDER), detector, seeds)


def measure_files(files: Iterable[Labelled], detector: Detector, seeds: Sequence[int]) -> dict[str, dict[str, list]]:
    aucs, weights = {}, []
    for name, table, labels in files:
        lagged = sliding_window_view(table["value"].to_numpy(), LAGS)
        warm, rest = np.split(lagged, [int(WARM_SHARE * len(lagged))])
        centre, spread = warm.mean(axis=0), warm.std(axis=0)
        spread[spread == 0] = 1.0
        trials = [detector((warm - centre) / spread, (rest - centre) / spread, seed) for seed in seeds]
        truth = labels[-len(rest) :]
        aucs[Path(name).stem] = {kind: [roc_auc(truth, smoothed(one[kind])) for one in trials] for kind in trials[0]}
        weights.append(truth.sum())
    by_kind = {kind: [file[kind] for file in aucs.values()] for kind in trials[0]}
    return aucs | {ALL: {kind: np.average(each, axis=0, weights=weights).tolist() for kind, each in by_kind.items()}}


def smoothed(scores: np.ndarray) -> np.ndarray:
    """The exponential moving average, which starts at the first score."""
    return np.fromiter(accumulate(scores.tolist(), lambda mean, score: mean + SMOOTHING * (score - mean)), float)


def main(data: Path, per_file: bool, detector: Detector = both) -> None:
    """The published table is per file, so this one always is."""
    aucs = measure(data, detector)
    rows = [
        {"file": name}
        | {kind: float(np.mean(each)) for kind, each in ours.items()}
        | dict(zip(PEERS, PUBLISHED.get(name, ()), strict=False))
        for name, ours in aucs.items()
    ]
    print_table(f"ROC AUC of a frozen detector on NAB, as a mean of {len(SEEDS)} seeds; then as published", rows)
    print(
        "  over the seeds:", "; ".join(f"{kind} {min(each):.3f} to {max(each):.3f}" for kind, each in aucs[ALL].items())
    )
    print_table("Variants, with one seed; files weighted by anomalous rows", list(by_part(data)))


def by_part(data: Path) -> Iterator[dict[str, object]]:
    """The same protocol on the files that shaped the detector and those that did not, here and in the other folders."""
    parts: dict[str, list[Labelled]] = {}
    for file in nab_files(data):
        if file.labels[LAGS + int(WARM_SHARE * len(file.labels)) :].any():
            folder = FOLDER[:-1] if file.name.startswith(FOLDER) else "other folders"
            use = "held out" if file.held_out else "chosen on"
            parts.setdefault(f"{folder}, {use}", []).append(file)
    for part, files in sorted(parts.items(), reverse=True):
        aucs = measure_files(files, variants, SEEDS[:1])[ALL]
        yield {"part": part, "files": len(files)} | {kind: each[0] for kind, each in aucs.items()}


if __name__ == "__main__":
    run(main)
