"""The model file, and safe ways to write any file."""

from nearkin.storage.disk import PathLike, locked, replacing
from nearkin.storage.model_file import is_model_file, load, save
from nearkin.storage.saved import Saved, is_a, require

__all__ = ["PathLike", "Saved", "is_a", "is_model_file", "load", "locked", "replacing", "require", "save"]
