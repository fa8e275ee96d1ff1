"""What each running version adds on NAB and track ops, and what `light` gives. Forests are left out for speed."""

from pathlib import Path

import numpy as np
from datasets import nab_files, series_files
from replay import replay
from report import print_table, run

from anomaly.evaluation import event_f1, nab_score
from anomaly.live.settings import FORESTS

NO_FORESTS = dict.fromkeys(FORESTS, False)
CASES = {
    "no forests": {"versions": NO_FORESTS},
    **{
        f"nor {name}": {"versions": NO_FORESTS | {name: False}}
        for name in ("burst", "time_of_day", "novelty", "frozen")
    },
    "distance alone": {"versions": NO_FORESTS | dict.fromkeys(("burst", "time_of_day", "novelty", "frozen"), False)},
    "light": {"preset": "light"},
}


def main(data: Path, per_file: bool) -> None:
    nab, ops = list(nab_files(data)), [file for file, _ in series_files(data, "ops")]
    rows = [
        {
            "model": name,
            "NAB": nab_score([file.labels for file in nab], [replay(file.table, **settings)[1] for file in nab]),
            "event F1": np.mean([event_f1(file.labels, replay(file.table, **settings)[0]) for file in ops]),
        }
        for name, settings in CASES.items()
    ]
    print_table("Live models with a version less", rows)


if __name__ == "__main__":
    run(main)
