"""`trialyard doctor --model`: whether a model works through the gateway, and what to change if not."""
