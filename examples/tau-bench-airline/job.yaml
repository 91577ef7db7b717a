test_set: test-set
models:
  default: replay/recording.jsonl
trials: 4
caps:
  steps: 30
