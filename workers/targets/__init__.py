"""Calling a deployed service that the operator has named."""
