# Which is the cheapest model that is good enough for each step? Needs ANTHROPIC_API_KEY.
# Check it first: trialyard choose examples/intake/choose.yaml --dry-run
test_set: ./test-set
pipeline: ./pipeline
models:
  default: anthropic/claude-sonnet-5
trials: 3
candidates:
  detect: [anthropic/claude-haiku-4-5]
  extract: [anthropic/claude-haiku-4-5, anthropic/claude-opus-5]
requirements:
  min_accuracy: 0.85
  max_inventions: 0.02
  max_quote_failures: 0.05
  max_p95_seconds: 20
budget_usd: 5
