"""A real service, with clients that we did not write: the manual's examples in a shell, and `hl7`'s MLLP client."""

import os
import re
import subprocess
import sys
from pathlib import Path

import hl7
import pytest
from fhir.resources.R4B.bundle import Bundle
from hl7.client import MLLPClient

from tests.ingest.senders import obx, oru
from tests.postgres import free_port, wait_until
from tests.servers import Server, environment, wardcast
from wardcast.ingest.code_map import load_code_map

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    (folder / "codes.toml").touch()
    settings = {"database_url": f"sqlite:///{folder}/wardcast.db", "code_map": folder / "codes.toml"}
    key, port = wardcast("keys", "create", "lab", "--role", "write", **settings).stdout.strip(), free_port()
    with Server(mllp_port=port, mllp_senders="127.0.0.1", background=False, **settings) as server:
        wait_until(lambda: "mllp_listening" in server.output, 30, "MLLP")
        server.key, server.mllp_port, server.settings = key, port, settings
        yield server


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["fhir.md", "hl7v2.md", "cds-hooks.md", "codes.md"])
def test_the_manuals_example_gives_what_it_says(service, page):
    variables = environment(**service.settings) | {"URL": service.url, "KEY": service.key, "no_proxy": "127.0.0.1"}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    done = subprocess.run(["sh", "-ec", block(page, "sh")], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in block(page, "text").splitlines():
        assert line in done.stdout


def test_the_manuals_code_map_is_sound(tmp_path):
    (file := tmp_path / "codes.toml").write_text(block("codes.md", "toml"))
    assert load_code_map(file).find("drugs", "PHARM", "SPIR25") == "spironolactone 25 mg"


def test_an_acknowledged_message_is_seen_by_the_next_read_and_no_patient_data_is_logged(service):
    with MLLPClient("127.0.0.1", service.mllp_port) as client, service.client(service.key) as api:
        answers = [client.send_message(oru(8, obx(value), patient="id-90417")) for value in (5.8731, 58.731)]
        assert [str(hl7.parse(answer.decode()).segment("MSA")[1]) for answer in answers] == ["AA", "AE"]
        found = Bundle.model_validate(api.get("/fhir/RiskAssessment?patient=id-90417").json())
        assert found.entry[0].resource.subject.reference == "Patient/id-90417"
        assert "5.8731" in api.get("/v1/patients/id-90417/events").text
    assert "mllp_message" in service.output
    assert not re.search(r"id-90417|5\.8731|58\.731", service.output)
