"""Sandbox back ends, and the one door through which a sandbox talks to its worker."""
