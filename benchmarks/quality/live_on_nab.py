"""The NAB score of a default live model's alerts. It sees only the past, and no threshold is chosen with the labels."""

from pathlib import Path

import numpy as np
from datasets import nab_files
from replay import replay
from report import print_table, run

from anomaly.evaluation import NAB_PROFILES, nab_score

# The scoreboard of numenta/NAB, December 2024, where each threshold is the best one for the labels.
PUBLISHED = {
    "ARTime": (74.9, 65.1, 80.4),
    "CAD OSE": (69.9, 67.0, 73.2),
    "earthgecko Skyline": (58.2, 46.2, 63.9),
    "Random Cut Forest (AWS)": (51.7, 38.4, 59.7),
    "Twitter ADVec": (47.1, 33.6, 53.5),
    "Random": (11.0, 1.2, 19.5),
}


def main(data: Path, per_file: bool) -> None:
    files, rows = list(nab_files(data)), []
    flags, alerts = zip(*(replay(file.table) for file in files), strict=True)
    for (name, _, truth), found in zip(files, alerts, strict=True):
        scores = {profile: nab_score(truth, found, profile) for profile in NAB_PROFILES if truth.any()}
        rows.append({"file": name, "alerts": found.sum(), "in no window": (found & ~truth).sum(), **scores})
    if per_file:
        print_table("NAB score of each file", rows, 1)
    board = {}
    for title, parts in {"all files": (False, True), "chosen on": (False,), "held out": (True,)}.items():
        if part := [(file.labels, found) for file, found in zip(files, alerts, strict=True) if file.held_out in parts]:
            labels, found = map(list, zip(*part, strict=True))
            board[f"default live model, {title}"] = [nab_score(labels, found, profile) for profile in NAB_PROFILES]
    board |= {f"{name}, published": scores for name, scores in PUBLISHED.items()}
    print_table(
        f"NAB score: {len(rows)} files, {sum(row['alerts'] for row in rows):,} alerts",
        [{"detector": name, **dict(zip(NAB_PROFILES, scores, strict=True))} for name, scores in board.items()],
        1,
    )
    outside = np.concatenate([found[~file.labels] for file, found in zip(files, flags, strict=True)])
    print(f"  {outside.mean():.2%} of the rows outside every window are flagged")


if __name__ == "__main__":
    run(main)
