"""What is masked in a server's words."""

import pytest

from workers.providers.redaction import Redactor


@pytest.mark.parametrize("header", ["hunter2", "Token hunter2"])
def test_a_short_secret_header_is_masked_in_a_fault_and_changes_no_answer(header):
    redactor = Redactor("sk-hunter2-0123456789", header)
    assert redactor.fault("Bad pass hunter2 for sk-hunter2-0123456789") == "Bad pass [key] for [key]"
    assert redactor.document("The user is hunter2.") == "The user is hunter2."
