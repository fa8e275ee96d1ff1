"""How well scores or flags match labels. Labels come first, as in scikit-learn, and 1 marks an anomaly.

Higher scores are stranger. A NaN score is a row that was not judged, and ranks below every other.
"""

from anomaly.evaluation.events import event_f1
from anomaly.evaluation.nab import NAB_PROFILES, nab_score
from anomaly.evaluation.ranking import auc_pr, roc_auc
from anomaly.evaluation.volume import vus_pr, vus_window

__all__ = ["NAB_PROFILES", "auc_pr", "event_f1", "nab_score", "roc_auc", "vus_pr", "vus_window"]
