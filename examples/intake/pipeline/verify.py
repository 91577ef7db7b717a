from trialyard.checks import allowed, blank

TOWNS = ["Bradford", "Halifax", "Harrogate", "Hull", "Leeds", "Ripon", "Selby", "Wakefield", "York"]


def check(output):
    """Blank a site that the lorries do not go to. `output` is None when extract was skipped."""
    return blank(output, allowed(output, {"site": TOWNS}))
