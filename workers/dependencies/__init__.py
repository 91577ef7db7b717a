"""Resolving and installing a version's packages, none of whose code runs outside a sandbox."""
