"""The Australian prescription series that are least like the rest, by their features.

    python examples/unusual_series.py pbs.csv

The table has Month, Concession, Type, ATC2 and Scripts: Medicare Australia's Pharmaceutical Benefits Scheme.
"""

import sys

import anomaly

keys = ["Concession", "Type", "ATC2"]
result = anomaly.series(sys.argv[1], time="Month", value="Scripts", by=keys, method="kde", tail="gpd")
print("The most surprising series:")
for *names, probability in (
    result.table.drop_nulls("probability").sort("probability")[[*keys, "probability"]].rows()[:5]
):
    print(*names, f"{probability:.4f}")
for *names, reason in result.unjudged.iter_rows():
    print("Not judged:", *names, f"({reason})")
