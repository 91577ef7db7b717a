"""The exit codes, and which error leads to which."""

import io
import sys
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from orchestrator.errors import RefusalError
from trialyard.cli.terminal import tell
from trialyard.client import NoServiceError, ServiceError
from trialyard.embedded.errors import StackError


class Exit(IntEnum):
    GATE_FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    NO_SERVICE = 4
    INTERRUPTED = 130


class Commands(TyperGroup):
    """Turns what a person can put right into a message and an exit code, instead of a traceback."""

    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except RefusalError as error:
            raise _failure(str(error), Exit.BAD_INPUT) from None
        except ServiceError as error:
            hint = "\nCheck TRIALYARD_TOKEN." if error.status == 401 else ""
            code = Exit.BAD_INPUT if error.status < 500 else Exit.NO_SERVICE
            raise _failure(error.detail + hint, code) from None
        except (NoServiceError, StackError) as error:
            raise _failure(str(error), Exit.NO_SERVICE) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise _failure(f"{error.filename}: {error.strerror}", Exit.BAD_INPUT) from None


def _failure(message: str, code: Exit) -> typer.Exit:
    tell(f"Error: {message}", "red")
    return typer.Exit(code)
