"""The model-written samples that `trialyard demo` runs and `trialyard init` copies."""

from pathlib import Path

QUESTIONS = Path(__file__).parent / "questions"
RETURNS = Path(__file__).parent / "returns"
