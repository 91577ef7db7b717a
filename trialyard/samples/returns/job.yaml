test_set: ./test-set
models:
  # Replays model-written conversations, so it needs no key. To measure a real
  # model, set ANTHROPIC_API_KEY and write: default: anthropic/claude-sonnet-5
  default: replay/./returns-replies.jsonl
trials: 4
caps: {steps: 15}
