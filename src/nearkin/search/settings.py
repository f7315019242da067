"""How an index is to search, as opposed to what."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from nearkin.errors import InputError
from nearkin.threads import thread_count

ENGINES = ("auto", "plain", "direct", "tree", "scan", "clusters", "projection", "torch")


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    recall: float | None = None
    engine: str = "auto"
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.threads is not None:
            thread_count(self.threads)
        if self.engine not in ENGINES:
            raise InputError(f"There is no engine {self.engine!r}. Choose from {', '.join(ENGINES)}.")
        if self.recall is not None and not (isinstance(self.recall, Real) and 0 < self.recall <= 1):
            raise InputError(f"recall must be above 0 and at most 1, not {self.recall!r}.")
        if str(self.device) == "cpu":
            return
        if str(self.device).partition(":")[0] not in ("cpu", "cuda"):
            raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {self.device!r}.')
        if self.engine not in ("auto", "torch"):
            raise InputError(f"The {self.engine} engine runs on the CPU only. Leave out `engine` or `device`.")

    @cached_property
    def on_torch(self) -> bool:
        return self.engine == "torch" or str(self.device) != "cpu"


DEFAULTS = Settings()
