"""The model-written samples that `trialyard demo` runs and `trialyard init` copies."""

from pathlib import Path

QUESTIONS = Path(__file__).parent / "questions"
RETURNS = Path(__file__).parent / "returns"

_IN_A_WHEEL = Path(__file__).parent / "intake"
INTAKE = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else Path(__file__).parents[2] / "examples" / "intake"
