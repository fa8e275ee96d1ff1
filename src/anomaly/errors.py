"""The one tree of errors. Each message names the column, row or setting at fault."""


class AnomalyError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(AnomalyError, ValueError):
    """A point, an array or a file cannot be used as given."""


class LimitError(InputError):
    """Input is larger than a stated limit."""


class TooManyModelsError(LimitError):
    """A new model would take the store past `max_models`."""


class TooManyColumnsError(LimitError):
    """A new column would take its model past `max_columns`."""


class ConflictError(InputError):
    """The request contradicts something already stored."""


class SettingError(AnomalyError, ValueError):
    """A setting or a model name is not valid."""


class ModelNotFoundError(AnomalyError, LookupError):
    """The store holds no model of that name."""


class IncidentNotFoundError(AnomalyError, LookupError):
    """The store holds no incident of that id."""


class NotTrainedError(AnomalyError):
    """The model or detector has too little data for what was asked."""


class StoreError(AnomalyError):
    """The store cannot be read or written. What was acknowledged earlier is kept."""
