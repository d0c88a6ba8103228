"""Unmapped codes, kept messages, and their replay, audit and erasure."""

import pytest

from tests.ingest.senders import bundle, concept, observation, obx, oru, ras, rde
from wardcast.errors import InputError
from wardcast.ingest.code_map import load_code_map
from wardcast.services.operations.rounds import tidy

LOCAL = "77^Potassium^LAB"
MAPPED = '[labs.LAB]\n77 = "potassium"'


def kept(hospital, **query):
    return hospital.site.get("/v1/messages", **query)["items"]


def test_a_local_code_is_reported_never_reads_as_calm_and_comes_in_once_it_is_mapped(each_hospital):
    hospital = each_hospital
    assert "Not mapped: '77'" in hospital.send(oru(230, obx(4.2), order="S0"), oru(238, obx(6.4, code=LOCAL)))
    assert (hospital.results(), "result_unreadable" in hospital.flags()) == ([4.2], True)
    [code] = hospital.site.get("/v1/unmapped-codes")["items"]
    assert (code["system"], code["code"], code["resembles"], code["messages"]) == ("LAB", "77", "potassium", 1)
    assert hospital.replay() == ["unmapped"]
    hospital.map(MAPPED)
    assert hospital.site.asgi.state.interfaces.newly_mapped() == [kept(hospital)[0]["id"]]
    assert hospital.replay() == ["stored"]
    assert (hospital.results(), "result_unreadable" in hospital.flags()) == ([4.2, 6.4], False)
    assert kept(hospital) == hospital.site.get("/v1/unmapped-codes")["items"] == []


def test_ignoring_a_code_takes_back_its_flag_and_a_wildcard_does_not_hide_what_looks_modelled(hospital):
    hospital.map('[labs.LAB]\n"*" = "ignore"')
    hospital.send(oru(238, obx(6.4, code=LOCAL), obx(2.2, code="78^Lipase^LAB")))
    assert [code["code"] for code in hospital.site.get("/v1/unmapped-codes")["items"]] == ["77"]
    hospital.map('[labs.LAB]\n"*" = "ignore"\n77 = "ignore"')
    assert hospital.replay() == ["stored"]
    assert hospital.timeline().unreadable("potassium") == []


def test_a_potassium_of_the_urea_and_electrolytes_panel_is_not_passed_over_as_urine(hospital):
    hospital.send(oru(238, obx(6.4, code="77^Potassium (U\\T\\E)^LAB")))
    assert "result_unreadable" in hospital.flags()


def test_a_replay_never_undoes_what_came_after_it(hospital):
    def local(value, **fields):
        return observation(8, value, code=concept("LAB", "77"), **fields)

    hospital.send(local(6.1), local(6.0, patient="p2"), local(4.0, patient="p2"))
    hospital.send(oru(8, obx(6.1, code=LOCAL), patient="p3"), oru(8, obx("", "W", code=LOCAL), sent=9, patient="p3"))
    hospital.map(MAPPED)
    hospital.send(local(4.1))
    for message in reversed(kept(hospital)):
        assert hospital.api.post(f"/v1/messages/{message['id']}/replay").json()["state"] == "stored"
    assert [hospital.results(patient=name) for name in ("p1", "p2", "p3")] == [[4.1], [4.0], []]


def test_mapping_a_drug_later_brings_in_its_orders_whole_history(hospital):
    local = {"drug": "S25^^PHARM", "unit": "TAB"}
    hospital.send(rde(7, dose=1, **local), ras(8.5, 1, **local), rde(40, "XO", 2, **local), rde(60, "DC", None))
    assert hospital.doses() == []
    hospital.map('[drugs.PHARM]\nS25 = "spironolactone 25 mg"')
    assert hospital.replay() == ["stored"] * 3
    assert hospital.doses() == [(8.5, 25), (32, 25), (56, 50)]


def test_an_unknown_unit_frequency_or_near_miss_is_refused_and_can_be_mapped(hospital):
    hospital.refusal(oru(8, obx(4.2, unit="MM")))
    hospital.refusal(rde(7, pattern="F7"))
    assert "close to spironolactone" in hospital.refusal(ras(9, drug="1^Spirolactone^PHARM"))
    hospital.map('units.MM = "mmol/L"\nfrequencies.F7 = "daily"\ndrugs.PHARM.1 = "spironolactone"')
    assert len(hospital.site.asgi.state.interfaces.newly_mapped()) == 3
    assert hospital.replay() == ["stored"] * 3
    assert (hospital.results(), hospital.doses(40)) == ([4.2], [(9, 25), (32, 25)])


def test_a_refused_message_is_kept_once_as_it_was_sent(each_hospital):
    message = oru(8, obx(42)) + "NTE|1||\x00"
    assert "Kept as message" in each_hospital.refusal(message)
    each_hospital.refusal(message)
    [found] = kept(each_hospital, patient_id="p1", state="refused")
    assert "outside what is possible" in found["cause"]
    assert each_hospital.site.get(f"/v1/messages/{found['id']}")["body"] == message
    assert each_hospital.site.client("write").get("/v1/messages").status_code == 403
    assert each_hospital.api.delete(f"/v1/messages/{found['id']}").status_code == 204
    actions = {entry["action"] for entry in each_hospital.site.get("/v1/audit")["items"]}
    assert ({"message.refuse", "message.read", "message.discard"} <= actions, kept(each_hospital)) == (True, [])


def test_export_and_erasure_reach_raw_messages(each_hospital):
    hospital = each_hospital
    hospital.map('patient_identifier_system = "mrn"')
    hospital.send({"resourceType": "Patient", "id": "fhir-7", "identifier": [{"system": "mrn", "value": "id-4711"}]})
    hospital.send(oru(8, obx(4.2, code=LOCAL), patient="id-4711"))
    hospital.refusal(observation(8, 42, patient="fhir-7"))
    hospital.refusal(oru(8, obx(42), "PID|2||p2", patient="id-4711"))
    hospital.refusal("PID|1||id-4711")
    hospital.refusal(oru(8, obx(42), patient="id-47110"))
    exported = hospital.site.get("/v1/patients/id-4711/export")["messages"]
    assert [message["body"] is None for message in exported] == [False, False, True]
    assert hospital.api.delete("/v1/patients/id-4711").status_code == 204
    assert [message["patient_ids"] for message in kept(hospital)] == [["id-47110"]]
    assert "has not been received" in hospital.refusal(observation(8, 4.2, patient="fhir-7"))


def test_only_messages_that_were_stored_and_hold_nothing_modelled_are_purged(hospital):
    hospital.send(oru(8, obx(4.2, code=LOCAL)), ras(8, drug="S25"), oru(9, obx(2.2, code="78^Lipase^LAB")))
    hospital.refusal(oru(8, obx(42)))
    hospital.site.hours += 91 * 24
    tidy(hospital.site.app)
    assert [message["state"] for message in kept(hospital)] == ["unmapped", "unmapped", "refused"]


def test_while_the_map_is_broken_senders_are_told_to_wait(hospital):
    hospital.map("[labs")
    for response in (hospital.api.post("/hl7v2", content=oru(8, obx(4.2))), hospital.api.post("/fhir", json=bundle())):
        assert (response.status_code, "retry-after" in response.headers) == (503, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[labs.L]\nK = "potasium"', "Write potassium"),
        ('[drugs.L]\nS = "spirolactone"', "Write spironolactone"),
        ('[labs]\nK = "potassium"', "under their system"),
        ('[lab.L]\nK = "potassium"', "not known"),
        ('[labs.L]\nK = "potassium"\nK = "sodium"\n', "line 3"),
        ('[labs.L]\n"*" = "potassium"', "only be mapped to ignore"),
        ('[labs.L]\nH = "hemolysis_index"', "hemolysis_index_limit"),
    ],
)
def test_a_fault_in_the_map_is_named(tmp_path, text, cause):
    (file := tmp_path / "codes.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_code_map(file)
