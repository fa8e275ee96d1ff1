"""Wars and epidemics in French mortality, by the Hampel filter.

    python examples/french_mortality.py fr_mortality.csv

The table has Year, Age, Sex and Mortality, for 1816 to 1999, from the Human Mortality Database.
"""

import sys

import polars as pl

import anomaly

result = anomaly.times(
    sys.argv[1], time="Year", value="Mortality", by=["Age", "Sex"], method="hampel", window=7, tail="gpd", alpha=0.01
)
ages = result.anomalies.group_by("Year", "Sex").len("ages").filter(pl.col("ages") >= 3).sort("Year", "Sex")
print(f"{len(result.anomalies)} rows are flagged. Years in which three ages or more are:")
for year, sex, count in ages.iter_rows():
    print(year, sex, count)
