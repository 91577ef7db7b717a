"""Building a test set from a written policy."""

from trialyard.section import Section


class Builds(Section):
    pass
