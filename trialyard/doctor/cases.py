"""The test set and the pipeline of the checks. Each check is a job of one case."""

import json

MAX_TOKENS = 2048
SHORT_REPLY_TOKENS = 128
"""For a model that does not reason. A small one may write until its limit, and slowly."""
SMALL_LIMIT = 32
LONG_PROMPT_WORDS = 5000
"""Each word is a token, so this is more than the 4,096 that Ollama reads by default."""
TOOL, LOCKER_CODE = "get_locker_code", "73914"
SCHEMA_KEY = "sky_colour_name"

# A server that drops the tool counts far fewer input tokens than this description alone has.
_LOCKERS = 80
TOOL_TOKENS = 2 * _LOCKERS
_TOOLS = f'''
def {TOOL}(state, locker: int) -> str:
    """Give the code that opens a locker. The lockers are {", ".join(map(str, range(1, _LOCKERS + 1)))}."""
    return "{LOCKER_CODE}"
'''
_SCHEMA = {
    "type": "object",
    "properties": {SCHEMA_KEY: {"type": "string", "enum": ["blue", "grey", "black"]}},
    "required": [SCHEMA_KEY],
    "additionalProperties": False,
}
_STEPS = [
    {"name": "text", "when": "input.text", "prompt": "{{ input.text }}"},
    {"name": "schema", "when": "input.schema", "prompt": "{{ input.schema }}", "schema": "schema.json"},
    {"name": "tools", "when": "input.tools", "prompt": "{{ input.tools }}", "kind": "agent"},
]
_FILLER = " ".join(["the", "cat", "and", "the", "dog"] * (LONG_PROMPT_WORDS // 5))
_PROMPTS = {
    "text": ("text", "Reply with the word OK."),
    "limit": ("text", "Write the numbers from 1 to 200, with commas between them. Leave none out."),
    "tools": ("tools", f"Call {TOOL} for locker 12, and then tell me the code."),
    # The prompt says nothing of the format, so only the schema can bring it about.
    "schema": ("schema", "What colour is a clear sky at noon?"),
    "thinking": (
        "tools",
        "My locker's number is the only prime between 50 and 70 whose digits add up to a multiple of 7 "
        f"that is above 10. Work it out carefully, call {TOOL} for it, and then tell me the code.",
    ),
    "context": ("text", f"{_FILLER}\n\nIgnore the words above, and reply with the word OK."),
}


def test_set() -> dict[str, bytes]:
    """The checks read each trial's calls, and not its grade."""
    cases = (
        {
            "id": name,
            "input": {step["name"]: "" for step in _STEPS} | {kind: prompt},
            "expected": {"reply_contains": [LOCKER_CODE if kind == "tools" else "OK"]},
        }
        for name, (kind, prompt) in _PROMPTS.items()
    )
    return {
        "cases.jsonl": "\n".join(map(json.dumps, cases)).encode(),
        "environment/tools.py": _TOOLS.encode(),
        "environment/state.json": b"{}",
    }


def pipeline() -> dict[str, bytes]:
    return {
        "pipeline.yaml": json.dumps({"steps": _STEPS}).encode(),
        "schema.json": json.dumps(_SCHEMA).encode(),
    }
