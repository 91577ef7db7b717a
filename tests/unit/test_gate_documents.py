import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from orchestrator.errors import BadInputError
from orchestrator.gates.junit import junit
from orchestrator.gates.links import Links
from orchestrator.gates.markdown import markdown
from orchestrator.gates.views import Gate, Override, RuleResult
from orchestrator.jobs.views import TrialCounts

LINKS = Links("https://evals.example.com/yard/")
AWKWARD = "a|b\\| <img src=x> [x](y) *z* _w_ `c` @team #12 &amp; ]]> \x00\x1b\n# title"


def gate(*rules):
    return Gate(
        job_id="j",
        revision=1,
        status="failed",
        passed=False,
        summary="The gate failed.",
        trials=TrialCounts(total=1, failed=1),
        baseline=None,
        rules=list(rules),
        change=None,
        lost=[],
        new_inventions=[],
        unlisted_inventions=0,
        rerun=None,
        can_rerun=False,
        notes=[],
    )


def test_users_text_stays_text_in_a_pull_request():
    rule = RuleResult(rule="min_pass_hat_k.1", status="failed", detail=AWKWARD, case_ids=[AWKWARD])
    page = MarkdownIt().enable("table").render(markdown(gate(rule), LINKS))
    cells = re.findall("<td>(.*)</td>", page)
    assert len(cells) == 3
    assert cells[0] == "min_pass_hat_k.1"
    assert re.findall(r"<(\w+)", cells[2]) == ["a"]
    assert "[x](y) *z* _w_ `c`" in cells[2]
    assert "@team" not in page
    assert 'href="https://evals.example.com/yard/jobs/j?case=a%7Cb' in page


def test_a_long_summary_still_fits_in_a_comment_with_its_failures_first():
    rules = [RuleResult(rule=f"r{n}", status="passed", detail="x" * 200) for n in range(1000)]
    text = markdown(gate(*rules, RuleResult(rule="last", status="failed", detail="")), LINKS)
    assert len(text) < 65_536
    assert "| last | **failed** |" in text


def test_junit_counts_each_kind_of_result_and_holds_any_text():
    override = Override(by="ci", reason=AWKWARD, at=datetime.now(UTC))
    rules = [
        RuleResult(rule=AWKWARD, status=status, detail=AWKWARD)
        for status in ("passed", "failed", "unmeasured")
    ]
    rules.append(RuleResult(rule="r", status="overridden", detail="", override=override))
    suite = ElementTree.fromstring(junit(gate(*rules), LINKS)).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]
    assert suite.find("*/skipped").get("message").startswith("Overridden by ci: a|b")


@pytest.mark.parametrize(
    "url", ["evals.example.com", "ftp://x", "https://user:word@x", "https://x?a=1", "http://["]
)
def test_a_public_address_must_be_a_plain_web_address(url):
    with pytest.raises(BadInputError, match="public_url"):
        Links(url)
