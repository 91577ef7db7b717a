test_set: ./test-set
models:
  # Replays model-written replies, so it needs no key. To measure a real model,
  # set ANTHROPIC_API_KEY and write: default: anthropic/claude-sonnet-5
  default: replay/./questions-replies.jsonl
trials: 3
