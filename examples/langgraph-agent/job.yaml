test_set: ./test-set
pipeline: ./agent
models:
  default: anthropic/claude-sonnet-5
  triage: anthropic/claude-haiku-4-5
trials: 3
