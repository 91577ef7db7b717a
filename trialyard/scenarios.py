"""Proofs and levels of a test set's cases."""

from trialyard.section import Section


class Scenarios(Section):
    pass
