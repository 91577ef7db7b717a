"""Candidate cases, the review queue and its labels."""

from trialyard.section import Section


class Reviews(Section):
    pass
