import json
from pathlib import Path

import pytest
import schemathesis
from hypothesis import Phase, given, settings, strategies
from schemathesis.checks import CHECKS, load_all_checks

from tests.builders import lab, order, patient
from tests.sites import Site

SPEC = Path(__file__).parents[2] / "openapi" / "openapi.json"
CONFORMANCE = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
]
OPERATIONS = [(method, path) for path, item in json.loads(SPEC.read_text())["paths"].items() for method in item]


def test_the_committed_spec_is_the_one_that_is_served(sqlite_site):
    assert sqlite_site.get("/openapi.json") == json.loads(SPEC.read_text()), "run `make openapi`"


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    site = Site(f"sqlite:///{tmp_path_factory.mktemp('fuzzed')}/wardcast.db", hours=12)
    load_all_checks()
    # Every request gets a good key, so the key must not be what the fuzzer breaks. `test_access` covers it.
    spec = json.loads(SPEC.read_text())
    for method, path in OPERATIONS:
        spec["paths"][path][method].pop("security", None)
    yield site, schemathesis.openapi.from_dict(spec)
    site.close()


@pytest.mark.parametrize("examples", [6, pytest.param(150, marks=pytest.mark.soak)])
@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_no_request_gets_a_500_or_an_answer_outside_the_spec(fuzzed, method, path, examples):
    """This site runs no background work, so nothing is ever sent to a webhook address that is made up here."""
    site, schema = fuzzed
    operation, api = schema[path][method], site.client("admin")
    checks = CHECKS.get_by_names(CONFORMANCE)
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @settings(max_examples=examples, phases=[Phase.generate])
    @given(strategies.one_of(modes))
    def holds(case):
        if "/patients/{id}" in path and case.meta.generation.mode.is_positive:
            site.send("p1", patient(indication="heart_failure"), lab(0, 5.7), lab(0, 50, "egfr"), order(1))
            case.path_parameters["id"] = "p1"
        case.validate_response(case.call(app=site.asgi, headers=dict(api.headers)), checks=checks)

    holds()


@pytest.mark.parametrize("address", ["/openapi.json", "/docs/openapi.json"])
def test_the_examples_work_as_prefilled_a_year_on_and_the_quickest_comes_first(sqlite_site, address):
    sqlite_site.hours = 24 * 365 + 0.5
    paths, patient = sqlite_site.get(address)["paths"], "/v1/patients/{id}"

    def run(method, path):
        operation = paths[path][method]
        given = [each for each in operation.get("parameters", ()) if "examples" in each["schema"]]
        query = {each["name"]: each["schema"]["examples"][0] for each in given}
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
        address = path.format(id=query.pop("id", None))
        return (
            sqlite_site.api.request(method, address, params=query, json=body and body["examples"][0])
            .raise_for_status()
            .json()
        )

    assert run("post", next(iter(paths)))["trajectory"]
    run("put", patient)
    for kind in ("labs", "orders", "administrations", "encounters", "procedures"):
        run("post", f"{patient}/{kind}")
    assert run("get", f"{patient}/forecast")["trajectory"]
    assert run("post", f"{patient}/what-if")["current"]["trajectory"]
    assert run("get", f"{patient}/dose-advice")["advised"]
    if address in sqlite_site.api.get("/docs").text.split('"'):
        assert sqlite_site.get("/v1/worklist")["items"][0]["monitors"][0]["forecast"]
