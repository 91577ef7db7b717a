"""How a call can fail. None of these is the fault of the pipeline under test.

ProviderError
    TransientError    another try may work
    RejectedError     this request will never be taken
    FatalError        no request for this model will be: the job should stop
    AbortedError      the interrupt fired
"""

from typing import Literal

FatalKind = Literal["bad_key", "unknown_model", "quota"]


class ProviderError(Exception):
    def __init__(self, message: str, *, billed: bool = False) -> None:
        super().__init__(message)
        self.billed = billed
        """The request may have reached a model, and what it cost is unknown."""


class TransientError(ProviderError):
    def __init__(self, message: str, *, billed: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message, billed=billed)
        self.retry_after = retry_after
        """The seconds that the server asked for, however many."""


class RejectedError(ProviderError):
    pass


class FatalError(ProviderError):
    def __init__(self, message: str, *, kind: FatalKind, billed: bool = False) -> None:
        super().__init__(message, billed=billed)
        self.kind = kind


class AbortedError(ProviderError):
    pass
