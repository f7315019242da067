"""The errors that nearkin raises on purpose. Each message names the cause and the remedy."""


class NearkinError(Exception):
    """The base of them all. The command line prints these without a traceback."""


class InputError(NearkinError, ValueError):
    """Data or a setting that cannot be used."""


class SettingTypeError(InputError, TypeError):
    """A setting of the wrong type. Callers of scikit-learn catch these as TypeError or as ValueError."""


class NotFittedError(NearkinError, ValueError, AttributeError):
    """A model that was used before `fit`. Those of the estimators are also scikit-learn's error of this name."""


class ModelFileError(NearkinError, ValueError):
    """A model file that cannot be opened or written."""


class UnavailableError(NearkinError, RuntimeError):
    """A missing extra, device or cluster."""
