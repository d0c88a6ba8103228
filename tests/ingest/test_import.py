"""`wardcast import` on FHIR and HL7 v2 files, and on the MIMIC-IV demo on FHIR."""

import csv
import gzip
import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.ingest.senders import bundle, concept, observation, obx, oru, request
from wardcast.record.courses import ingredients
from wardcast.record.stays import stay_at

MIMIC = "http://mimic.mit.edu/fhir/mimic"
MIMIC_MAP = f"""
patient_identifier_system = "{MIMIC}/identifier/patient"
stay_classes = ["AMB"]

[labs."{MIMIC}/CodeSystem/mimic-d-labitems"]
50971 = "potassium"
50822 = "potassium_blood_gas"
50983 = "sodium"
50912 = "creatinine"

[drugs."{MIMIC}/CodeSystem/mimic-medication-name"]
"Potassium Chl 20 mEq / 1000 mL D5 1/2 NS" = "potassium chloride 20 mEq/1000 mL"
"Potassium Chl 40 mEq / 1000 mL D5NS" = "potassium chloride 40 mEq/1000 mL"

[drugs."{MIMIC}/CodeSystem/mimic-medication-formulary-drug-cd"]
"""
FORMULARY = {
    "spironolactone 25 mg": "SPIR25",
    "potassium chloride": "MICROK10 KCL10PM KCL20P KCL20PM KCL40/500D KCL40/500N POTA20/250NS",
    "potassium phosphate": "NEUT PHOS250",
    "furosemide": "FURO20 FURO40 FURO20I FURO40I FURO100I",
    "torsemide": "TORS20 TORS100",
    "metolazone": "METL25 METL5",
    "losartan": "COZA25",
    "irbesartan": "IRBE150",
    "sacubitril valsartan": "ENTR24/26",
    "trimethoprim": "BACTDS BACTSS BACT20L",
    "ketorolac": "KETO15I",
    "sodium polystyrene sulfonate": "KAYE15L",
    "heparin": "HEPA5I HEPPREMIX",
    "insulin": "GLAR100I HUMU100I INNHI INRHI INSRPB",
}
COMPARED_DRUGS = ("spironolactone", "potassium_chloride", "torsemide", "metolazone", "irbesartan", "losartan")


def lines(*resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def test_a_folder_of_gzipped_ndjson_bundles_and_hl7_and_a_second_run_changes_nothing(hospital, command, tmp_path):
    (folder := tmp_path / "export").mkdir()
    by_reference = request(drug=None, medicationReference={"reference": "Medication/m"})
    (folder / "a.ndjson.gz").write_bytes(gzip.compress(lines(observation(8, 4.1), by_reference).encode()))
    (folder / "z.json").write_text(
        json.dumps(bundle({"resourceType": "Medication", "id": "m", "code": {"text": "Aldactone"}}))
    )
    (folder / "lab.hl7").write_text("FHS|^~\\&\n" + oru(9, obx(4.2)) + oru(10, obx(4.3), order="S2") + "FTS|1")
    assert "1 patients: 4 events stored, 0 unchanged" in command("import", folder).stdout
    assert "0 events stored, 4 unchanged" in command("import", folder).stdout
    assert (hospital.results(), hospital.doses(9)) == ([4.1, 4.2, 4.3], [(8, 25)])


def test_a_bad_line_is_named_and_kept_and_the_rest_is_stored(hospital, command, tmp_path):
    local = observation(10, 4.4, id="k3", code=concept("urn:lab", "77", "Potassium"))
    (file := tmp_path / "a.ndjson").write_text(
        lines(observation(8, 4.1), observation(9, 42, id="k2"), local) + "{broken\n"
    )
    done = command("import", file)
    assert (done.exit_code, sorted(re.findall(r"line (\d): ", done.stderr)), hospital.results()) == (
        1,
        ["2", "4"],
        [4.1],
    )
    assert len(command("messages", "list", "--refused").stdout.splitlines()) == 2
    assert command("messages", "show", 1).stdout == "{broken\n"
    hospital.map(command("codes", "unmapped").stdout.replace('# "77" = ""', '"77" = "potassium"'))
    assert "77\tpotassium" in command("codes", "check").stdout
    assert command("messages", "replay").stdout == "1 stored, 0 still with unmapped codes, 2 refused.\n"
    assert hospital.results() == [4.1, 4.4]


def shifted_export(source, target, cohort):
    """Each patient's clock times moved to the cohort's, which writes local times as UTC."""
    texts = {file.name: file.read_text().splitlines() for file in source.glob("*.ndjson")}
    admitted = {row["encounter_id"]: row["time"] for row in cohort if row["kind"] == "admit"}
    shifts = {}
    for stay in map(json.loads, texts["Encounter.ndjson"]):
        if time := admitted.get(f"mimic4-{stay['identifier'][0]['value']}"):
            began = datetime.fromisoformat(stay["period"]["start"]).replace(tzinfo=UTC)
            shifts[stay["subject"]["reference"].removeprefix("Patient/")] = datetime.fromisoformat(time) - began

    def shifted(line):
        shift = next((shift for name, shift in shifts.items() if name in line), timedelta(0))

        def move(match):
            return (
                f'"{(datetime.fromisoformat(match[1]) + shift).isoformat()[: len(match[1])]}{"Z" if match[2] else ""}"'
            )

        return re.sub(r'"(2\d{3}-\d\d-\d\d(?:T[\d:]{8})?)([+-]\d\d:\d\d)?"', move, line)

    for name, text in texts.items():
        (target / name).write_text("\n".join(map(shifted, text)))


def test_the_mimic_export_gives_the_cohorts_doses_and_potassium(hospital, command, shared, tmp_path):
    with (shared / "data/cohort/events.csv").open() as file:
        cohort = [row for row in csv.DictReader(file) if row["patient_id"].startswith("mimic4-")]
    (folder := tmp_path / "export").mkdir()
    shifted_export(shared / "data/fhir-mimic", folder, cohort)
    formulary = [f'"{code}" = "{drug}"' for drug, codes in FORMULARY.items() for code in codes.split()]
    hospital.map(MIMIC_MAP + "\n".join([*formulary, '"KCL20/1000D51/2NS" = "potassium chloride 20 mEq/1000 mL"']))
    done = command("import", folder)
    assert (done.exit_code, done.stdout.startswith("5 patients")) == (0, True), done.stderr
    assert hospital.site.get("/v1/unmapped-codes")["items"] == []

    charts = map(json.loads, (folder / "MedicationAdministration.ndjson").read_text().splitlines())
    in_intensive_care = {f"MedicationAdministration/{chart['id']}" for chart in charts if "category" in chart}
    compared = Counter()
    for name in ("10005866", "10023117", "10027445", "10037861", "10040025"):
        rows = [row | {"at": datetime.fromisoformat(row["time"])} for row in cohort if name in row["patient_id"]]
        record = hospital.timeline(name).record
        assert len(record.stays) == sum(row["kind"] == "admit" for row in rows)

        potassium = record.results["potassium"] + record.results.get("potassium_blood_gas", [])
        results = {(result.time, result.analyte, result.value): result.hemolyzed for result in potassium}
        labs = [row for row in rows if row["kind"] == "lab" and row["code"].startswith("potassium")]
        wanted = {(row["at"].timestamp(), row["code"], float(row["value"])): row["hemolyzed"] for row in labs}
        assert results.keys() >= wanted.keys()
        # The export has the results from between the stays too.
        assert not [time for time, *_ in results.keys() - wanted.keys() if stay_at(record.stays, time)]
        assert all(wanted[result] for result in wanted if results[result])

        expected, charted = Counter(), Counter()
        for row in rows:
            if row["kind"] == "administration" and row["code"] in COMPARED_DRUGS and row["value"]:
                expected[row["at"], row["code"]] += float(row["value"])
        for dose in (e for e in record.events if e.kind == "administration" and e.status == "given"):
            drug, amount = next(ingredients(dose))
            if drug.name in COMPARED_DRUGS and amount and dose.id not in in_intensive_care:
                charted[dose.given_at, drug.name] += amount
        # The two sources time the intensive care unit's potassium infusions differently, by an hour in summer.
        infusions = {
            (row["at"], row["code"]) for row in rows if (row["code"], row["route"]) == ("potassium_chloride", "iv")
        }
        assert charted == {
            dose: amount for dose, amount in expected.items() if dose in charted or dose not in infusions
        }
        compared.update(results=len(wanted), hemolysed=sum(map(results.get, wanted)), doses=len(charted))

        as_of = max(row["at"] for row in labs) + timedelta(hours=4)
        assert len(hospital.site.forecast(name, as_of=as_of.isoformat())["trajectory"]) == 25
    assert compared == {"results": 350, "hemolysed": 9, "doses": 255}
