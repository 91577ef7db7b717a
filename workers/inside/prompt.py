"""The prompt step: the case's input goes to the model as it is."""

from __future__ import annotations

from .steps import Conversation, Trial, messages_of, output_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class PromptStep:
    def __init__(self, trial: Trial, step: dict[str, Any]) -> None:
        self._step = step
        self._conversation = Conversation(trial.wire, step, step["system"], tools=[])
        self._conversation.add(*messages_of(trial.input))

    def run(self) -> Any:
        while True:
            message, paused = self._conversation.call()
            if not paused:
                return output_of(self._step, message["content"])
