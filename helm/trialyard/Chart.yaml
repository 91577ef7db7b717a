apiVersion: v2
name: trialyard
description: A distributed eval service for LLM pipelines and agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
