"""A simulated hospital's messages. Times are hours after `builders.START`."""

from tests.builders import at
from wardcast.ingest.settings import InterfaceSettings
from wardcast.services.records.reading import open_record

POTASSIUM = "2823-3^Potassium^LN"
SPIRONOLACTONE = "9997^spironolactone^RXNORM"
LOINC = "http://loinc.org"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
HER, HIM = "||||19400101|F", "||||19900505|M"
"""The fields that follow a patient's id, up to the birth date and sex."""


def iso(hours):
    return at(hours).isoformat()


def dtm(hours):
    return "" if hours is None else f"{at(hours):%Y%m%d%H%M%S}+0000"


def segment(name, **fields):
    """`f3="x"` is its third field."""
    values = {int(key[1:]): str(value) for key, value in fields.items()}
    return "|".join([name, *(values.get(number, "") for number in range(1, max(values) + 1))])


def hl7(kind, sent, *segments, patient="p1"):
    return (
        "\r".join([f"MSH|^~\\&|LAB|HOSPITAL|||{dtm(sent)}||{kind}|c1|P|2.5.1", f"PID|1||{patient}", *segments]) + "\r"
    )


def obx(value, status="F", code=POTASSIUM, unit="mmol/L", kind="NM", **fields):
    return segment("OBX", f1=1, f2=kind, f3=code, f5=value, f6=unit, f11=status, **fields)


def oru(hours, *segments, sent=None, order="S1", patient="p1", **fields):
    request = segment("OBR", f1=1, f3=order, f7=dtm(hours), **fields)
    return hl7("ORU^R01", hours if sent is None else sent, request, *segments, patient=patient)


def rde(sent, control="NW", dose=25, start=8, pattern="Q24H", drug=SPIRONOLACTONE, unit="mg", patient="p1", **timing):
    segments = [segment("ORC", f1=control, f2="O1")]
    if dose is not None:
        segments += [segment("RXE", f2=drug, f3=dose, f5=unit), segment("TQ1", f3=pattern, f7=dtm(start), **timing)]
    return hl7("RDE^O11", sent, *segments, patient=patient)


def ras(hours, dose=25, sent=None, drug=SPIRONOLACTONE, unit="mg", patient="p1", **fields):
    given = segment("RXA", f1=0, f2=1, f3=dtm(hours), f5=drug, f6=dose, f7=unit, **fields)
    return hl7("RAS^O17", hours if sent is None else sent, "ORC|RE|O1", given, patient=patient)


def adt(trigger, hours, visit="V1", ward="3B", patient="p1", **fields):
    stay = segment("PV1", **{"f2": "I", "f3": ward, "f19": visit} | fields)
    return hl7(f"ADT^{trigger}", hours, f"EVN|{trigger}|{dtm(hours)}", stay, patient=patient)


def concept(system, code, display=None):
    return {"coding": [{"system": system, "code": code} | ({"display": display} if display else {})]}


def resource(kind, id, updated, patient, fields):
    made = {"resourceType": kind, "id": id, "subject": {"reference": f"Patient/{patient}"}}
    made |= {"meta": {"lastUpdated": iso(updated)}} if updated is not None else {}
    return {name: value for name, value in (made | fields).items() if value is not None}


def observation(hours, value, id="k1", loinc="2823-3", unit="mmol/L", updated=None, patient="p1", **fields):
    own = {"status": "final", "code": concept(LOINC, loinc), "effectiveDateTime": iso(hours)}
    own["valueQuantity"] = None if value is None else {"value": value, "unit": unit}
    return resource("Observation", id, updated, patient, own | fields)


def dosage(dose=25, unit="mg", start=8, **repeat):
    repeat = repeat or {"frequency": 1, "period": 1, "periodUnit": "d"}
    bounds = {} if start is None else {"boundsPeriod": {"start": iso(start)}}
    return {"timing": {"repeat": bounds | repeat}, "doseAndRate": [{"doseQuantity": {"value": dose, "unit": unit}}]}


def request(*dosages, id="o1", drug="spironolactone", updated=None, patient="p1", **fields):
    own = {"status": "active", "intent": "order", "medicationCodeableConcept": drug and {"text": drug}}
    return resource(
        "MedicationRequest", id, updated, patient, own | {"dosageInstruction": [*dosages] or [dosage()]} | fields
    )


def administration(hours, dose=25, id="a1", drug="spironolactone", unit="mg", updated=None, patient="p1", **fields):
    own = {"status": "completed", "medicationCodeableConcept": {"text": drug}, "effectiveDateTime": iso(hours)}
    own["dosage"] = {"dose": {"value": dose, "unit": unit}}
    return resource("MedicationAdministration", id, updated, patient, own | fields)


def stay(start, end=None, id="e1", kind="IMP", updated=None, patient="p1", **fields):
    period = {"start": iso(start)} | ({} if end is None else {"end": iso(end)})
    own = {"status": "in-progress" if end is None else "finished", "class": {"code": kind}, "period": period}
    return resource("Encounter", id, updated, patient, own | fields)


def bundle(*resources, type="collection"):
    return {"resourceType": "Bundle", "type": type, "entry": [{"resource": one} for one in resources]}


def hook_call(hook="patient-view", drafts=None, prefetch=None, patient="p1", **fields):
    context = {"userId": "Practitioner/1", "patientId": patient}
    if drafts is not None:
        context["draftOrders"] = bundle(*(draft | {"status": "draft"} for draft in drafts))
    call = {"hook": hook, "hookInstance": "d1577c69-dfbe-44ad-ba6d-3e05e953b2ea", "context": context}
    return call | fields | ({} if prefetch is None else {"prefetch": prefetch})


def prefetched(*resources):
    keys = {"Observation": "observations", "MedicationRequest": "medicationRequests"}
    keys |= {
        "MedicationAdministration": "medicationAdministrations",
        "Encounter": "encounters",
        "Condition": "conditions",
        "MedicationStatement": "medicationStatements",
    }
    found = {key: bundle(*(one for one in resources if one["resourceType"] == kind)) for kind, key in keys.items()}
    return found | {"patient": next((one for one in resources if one["resourceType"] == "Patient"), None)}


class Hospital:
    """Sends to a site, and reads back what its record then holds."""

    def __init__(self, site, folder):
        self.site, self.api, self.map_file = site, site.api, folder / "codes.toml"
        site.hours = 240

    def set(self, **settings):
        interfaces = self.site.asgi.state.interfaces
        interfaces.settings = InterfaceSettings(**interfaces.settings.model_dump(exclude_defaults=True) | settings)

    def map(self, text):
        self.map_file.write_text(text)
        self.set(code_map=self.map_file)

    def ack(self, message):
        """The ACK's code, and all its text."""
        response = self.api.post("/hl7v2", content=message)
        return response.text.split("\r")[1].split("|")[1], response.text

    def send(self, *messages):
        """Each must be taken. Gives the text of the last answer."""
        for message in messages:
            self.site.hours += 1e-6
            if isinstance(message, dict):
                path = "/fhir" if message["resourceType"] == "Bundle" else f"/fhir/{message['resourceType']}"
                response = self.api.post(path, json=message)
                assert response.is_success, response.text
                text = response.text
            else:
                code, text = self.ack(message)
                assert code == "AA", text
        return text

    def refusal(self, message):
        if isinstance(message, dict):
            response = self.api.post("/fhir", json=bundle(message))
            assert response.status_code == 422, response.text
            return response.json()["issue"][0]["diagnostics"]
        code, text = self.ack(message)
        assert code in ("AE", "AR"), text
        return text

    def replay(self):
        return [item["state"] for item in self.api.post("/v1/replays").json()["items"]]

    def cards(self, *arguments, **fields):
        response = self.api.post("/cds-services/wardcast", json=hook_call(*arguments, **fields))
        assert response.status_code == 200, response.text
        return response.json()["cards"]

    def timeline(self, patient="p1"):
        return open_record(self.site.app, patient).timeline

    def results(self, analyte="potassium", patient="p1"):
        return [result.value for result in self.timeline(patient).results(analyte)]

    def doses(self, until=100, patient="p1"):
        """Hours and amounts."""
        timeline, start = self.timeline(patient), at(0).timestamp()
        drugs = [drug for drug in timeline.record.drugs if drug.classes]
        return [
            (round((d.time - start) / 3600, 2), d.amount) for d in timeline.doses(drugs, start, at(until).timestamp())
        ]

    def stays(self, patient="p1"):
        start = at(0).timestamp()
        return [((one.start - start) / 3600, (one.end - start) / 3600) for one in self.timeline(patient).record.stays]

    def flags(self, patient="p1"):
        return {flag["code"] for flag in self.site.forecast(patient)["flags"]}
