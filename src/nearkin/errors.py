"""The errors that nearkin raises on purpose. Each message names the cause and the remedy."""


class NearkinError(Exception):
    """The base of them all. The command line prints these without a traceback."""


class InputError(NearkinError, ValueError):
    """Data or a setting that cannot be used."""


class ModelFileError(NearkinError, ValueError):
    """A model file that cannot be opened or written."""


class UnavailableError(NearkinError, RuntimeError):
    """A missing extra, device or cluster."""
