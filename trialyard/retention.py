"""Dropping old transcripts, and erasing a case."""

from trialyard.section import Section


class Retention(Section):
    pass
