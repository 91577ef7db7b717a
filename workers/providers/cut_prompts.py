"""Noticing that a server cut a long prompt without saying so, as Ollama does."""

import re

import httpx2

from orchestrator.calls.messages import Reply, Request
from orchestrator.providers.model_traits import Traits
from workers.blame import CallError, Ending

_OLLAMA_PORT, _OLLAMA_FINGERPRINT = 11434, "fp_ollama"
# Ollama cuts a prompt to its window, or to half of it and two tokens more.
_CUT_SIZES = {2**power + more for power in range(10, 19) for more in (-1, 0, 2)}
_LEAST_CHECKED = 1000
# Tokenizers split a text at least here, and then split further.
_PIECE = re.compile(r"[!-/:-@\[-`{-~]?[^\s!-@\[-`{-~]+|[0-9]{1,3}|[!-/:-@\[-`{-~]+")
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


def check(request: Request, reply: Reply, traits: Traits, base_url: str) -> None:
    """Raise CallError if the server counted fewer input tokens than the prompt must have."""
    if reply.usage is None or not reply.usage.prompt or traits.vendor:
        return
    counted = reply.usage.prompt
    is_ollama = reply.fingerprint == _OLLAMA_FINGERPRINT or httpx2.URL(base_url).port == _OLLAMA_PORT
    if not (is_ollama or counted in _CUT_SIZES):
        return
    # Chat templates leave out earlier thinking.
    text = "\n".join(message.content.rpartition("</think>")[2] for message in request.messages)
    least = int(0.9 * (len(_PIECE.findall(text)) + len(_UNSPACED.findall(text)) / 3))
    is_at_a_cut = is_ollama and counted in _CUT_SIZES and least > 0.9 * counted
    if least > max(counted, _LEAST_CHECKED) or is_at_a_cut:
        cause = (
            f"the server cut the prompt, of which it read only {counted:,} tokens. Give it a larger context "
            "window: for Ollama, set OLLAMA_CONTEXT_LENGTH where it runs"
        )
        raise CallError(Ending.REJECTED, cause, billed=True)
