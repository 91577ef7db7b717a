"""Jobs: a test-set version, a model config and a trial count."""
