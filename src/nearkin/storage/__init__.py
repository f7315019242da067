"""The model file, and safe ways to write any file."""

from nearkin.storage.disk import PathLike, locked, replacing
from nearkin.storage.model_file import FORMAT_VERSION, is_model_file, load, save
from nearkin.storage.saved import Saved, is_a, require

__all__ = [
    "FORMAT_VERSION",
    "PathLike",
    "Saved",
    "is_a",
    "is_model_file",
    "load",
    "locked",
    "replacing",
    "require",
    "save",
]
