test_set: ./test-set
pipeline: ./pipeline
models:
  # Replays model-written replies, so it needs no key. To measure real models, set
  # ANTHROPIC_API_KEY and write: default: anthropic/claude-sonnet-5
  # A step's name gives it a model of its own: detect: anthropic/claude-haiku-4-5
  default: replay/./intake-replies.jsonl
trials: 2
