"""Months in which Australian prescriptions broke their forecast, by drug group and in many groups at once.

    python examples/surveillance.py pbs.csv.gz

The table has Month, ATC2 and Scripts, for July 1991 to June 2008, from the Pharmaceutical Benefits Scheme.
"""

import sys

import polars as pl

import anomaly

scripts = pl.read_csv(sys.argv[1]).group_by("ATC2", "Month", maintain_order=True).agg(pl.sum("Scripts") / 1000)
result = anomaly.watch(scripts, time="Month", value="Scripts", by="ATC2", tail="assumed")
print("Values judged and flagged, then the months in which many groups are flagged at once:")
print(result.table["probability"].count(), len(result.anomalies))
for month, monitored, flagged, _, probability, _ in result.periods.filter("anomaly").iter_rows():
    print(month, f"{flagged} of {monitored}", f"{probability:.1e}")
