"""The REST API: parse a request, call the orchestrator, render the answer."""
