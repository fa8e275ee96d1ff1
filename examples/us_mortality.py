"""The pandemic in weekly US mortality, by the remainders of STL.

    python examples/us_mortality.py us_stmf.csv

The table has WeekStart, AgeGroup and Mortality, from the Human Mortality Database's short-term series.
"""

import sys

import anomaly

result = anomaly.times(
    sys.argv[1], time="WeekStart", value="Mortality", by="AgeGroup", method="stl", tail="gpd", alpha=0.01
)
print("The most surprising weeks:")
for week, ages, probability in result.anomalies.select("WeekStart", "AgeGroup", "probability").head(10).iter_rows():
    print(week, ages, f"{probability:.4f}")
