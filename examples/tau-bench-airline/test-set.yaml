name: tau-bench-airline
description: The 50 airline tasks of Sierra's τ-bench.
environment:
  ends_conversation: [transfer_to_human_agents]
