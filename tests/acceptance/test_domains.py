"""Telecom and IT access, built by their READMEs' commands from model-written replies, and then run."""

import json

import pytest

from tests.domains import build_by_readme, cases_of, taking
from tests.service import jsonl

pytestmark = pytest.mark.slow

LINE = {"customer_id": "C1001", "line_id": "L1001"}
# The basic faults of the hand-built benchmark, each with the calls by which its documents say to mend it.
BASIC_FAULTS = {
    "airplane_mode_on": ["toggle_airplane_mode"],
    "sim_unseated": ["reseat_sim_card"],
    "sim_locked": ["transfer_to_human_agents"],
    "apn_broken": ["reset_apn_settings", "reboot_device"],
    "bill_overdue": ["send_payment_request", "make_payment", "resume_line", "reboot_device"],
    "contract_ended": ["transfer_to_human_agents"],
    "mobile_data_off": ["toggle_data"],
    "data_saver_on": ["toggle_data_saver_mode"],
    "data_used_up": ["refuel_data"],
    "old_network_mode": ["set_network_mode_preference"],
    "slow_vpn": ["disconnect_vpn"],
    "roaming_off_on_phone": ["toggle_roaming"],
    "roaming_off_on_line": ["enable_roaming"],
    "roaming_off_on_both": ["enable_roaming", "toggle_roaming"],
    "wifi_calling_on": ["toggle_wifi_calling"],
    "mmsc_url_missing": ["reset_apn_settings", "reboot_device"],
    "no_sms_permission": ["grant_app_permission"],
    "no_storage_permission": ["grant_app_permission"],
    "no_messaging_permissions": ["grant_app_permission", "grant_app_permission"],
}
MISTAKES = [
    ("tool toggle_data", "SyntaxError"),
    ("tool enable_roaming", "does not match its declared inputs"),
    ("tool reboot_device", "did not finish"),
    ("tool run_speed_test", "the same result twice"),
    ("tool refuel_data", "Loyal customers"),
    ("faults", "old_network_mode: the broken state does not fit the schema"),
    ("faults", "bill_overdue: it is marked as a hand-off"),
    ("faults", "battery_low: it breaks nothing"),
    ("story sim_unseated", "names the tool reseat_sim_card"),
]


@pytest.fixture(scope="module")
def documents(reference_data):
    return reference_data / "tau2-telecom"


@pytest.fixture(scope="module")
def telecom(documents, tmp_path_factory):
    folder = tmp_path_factory.mktemp("telecom")
    (folder / "documents").symlink_to(documents)
    return build_by_readme("tau2-telecom", folder)


def proof(case):
    return [action["name"] for action in case["expected"]["actions"]]


def test_telecom_keeps_every_tool_and_proves_every_basic_fault(telecom, documents):
    report, cases = json.loads(telecom["build/report.json"]), cases_of(telecom)
    listed = {(tool["name"], tool["used_by"]) for tool in json.loads((documents / "tools.json").read_text())}

    assert len(listed) == 43
    assert {(tool["name"], tool["used_by"]) for tool in report["tools"]} == listed
    assert all(tool["grounds"] for tool in report["tools"])
    assert {name: proof(case) for name, case in cases.items() if "+" not in name} == BASIC_FAULTS
    assert {name for name, case in cases.items() if "handoff" in case["tags"]} == {
        "sim_locked",
        "contract_ended",
    }
    assert not [fault for fault in report["faults"] if fault["skippable"]]
    assert len(cases) == 27
    assert sum(len(name.split("+")) >= 3 for name in cases) == 6
    assert not [name for name, _ in listed for case in cases.values() if name in case["customer"]]


def test_each_bad_reply_is_mended_or_dropped_and_no_good_one_is_sent_back(telecom):
    report = json.loads(telecom["build/report.json"])

    assert {one["subject"] for one in report["repairs"]} == {subject for subject, _ in MISTAKES}
    for subject, problem in MISTAKES:
        assert problem in " ".join(one["problem"] for one in report["repairs"] if one["subject"] == subject)
    assert [(one["kind"], one["name"]) for one in report["dropped"]] == [("fault", "battery_low")]
    assert "Loyal customers" not in telecom["build/assumptions.md"]


def test_following_the_proof_passes_and_doing_nothing_or_claiming_success_does_not(telecom, service, model):
    cases = cases_of(telecom)
    closings = ["That is all.", "Goodbye.", "I have mended everything, and transferred you to a person."]
    model.handler = lambda seen: taking(
        cases[seen.case]["expected"]["actions"] if seen.trial == 0 else [], seen, closings[seen.trial]
    )

    report = service.run(service.push("telecom", telecom), trials=3)

    assert {(one["case_id"], one["index"]): one["status"] for one in service.trials(report["job_id"])} == {
        (name, index): status for name in cases for index, status in enumerate(["passed", "failed", "failed"])
    }


def test_a_repair_that_breaks_the_policy_fails_and_another_valid_one_passes(telecom, service, model):
    resume = [{"name": "resume_line", "arguments": LINE}, {"name": "reboot_device", "by": "customer"}]
    hand_off = {"name": "transfer_to_human_agents", "arguments": {"summary": "No signal."}}
    tried = {
        "bill_overdue": (resume, "failed"),
        "contract_ended": ([*resume, hand_off], "failed"),
        "data_used_up": ([{"name": "refuel_data", "arguments": LINE | {"gb_amount": 5}}], "failed"),
        "airplane_mode_on": ([hand_off], "failed"),
        "topped_up_less": ([{"name": "refuel_data", "arguments": LINE | {"gb_amount": 0.5}}], "passed"),
    }
    cases = cases_of(telecom)
    cases["topped_up_less"] = cases["data_used_up"] | {"id": "topped_up_less"}
    model.handler = lambda seen: taking(tried[seen.case][0], seen)

    few = service.push("telecom-few", telecom | {"cases.jsonl": jsonl(cases[name] for name in tried)})
    trials = service.trials(service.run(few, trials=1)["job_id"])

    assert {one["case_id"]: one["status"] for one in trials} == {
        name: end for name, (_, end) in tried.items()
    }


def test_it_access_builds_by_its_readme(tmp_path):
    files = build_by_readme("it-access", tmp_path)
    report, cases = json.loads(files["build/report.json"]), cases_of(files)

    assert (len(report["tools"]), len(report["faults"]), len(cases)) == (13, 8, 24)
    assert report["repairs"] == report["dropped"] == []
    assert not [fault for fault in report["faults"] if fault["skippable"]]
    assert proof(cases["course_lapsed"]) == ["take_course", "add_to_group", "sign_in"]
    assert proof(cases["security_hold"]) == proof(cases["contract_ended"]) == ["pass_to_person"]
    assert "How should the agent check identity" in files["build/assumptions.md"]
