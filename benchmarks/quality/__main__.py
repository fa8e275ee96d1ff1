"""Every measure of detection quality for which the folder has data."""

import cut_forest_on_nab
import live_on_nab
import live_on_ops
import rows_on_tables
import times_on_series
from report import run

run(cut_forest_on_nab.main, live_on_nab.main, times_on_series.main, live_on_ops.main, rows_on_tables.main)
