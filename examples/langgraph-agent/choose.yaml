# Is a cheaper model good enough for the node that acts?
test_set: ./test-set
pipeline: ./agent
models:
  default: anthropic/claude-sonnet-5
  triage: anthropic/claude-haiku-4-5
trials: 3
candidates:
  act: [anthropic/claude-haiku-4-5]
requirements: {min_accuracy: 0.8}
budget_usd: 2
