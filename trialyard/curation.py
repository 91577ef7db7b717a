"""Drafting cases, and auditing a test set."""

from trialyard.section import Section


class Curation(Section):
    pass
