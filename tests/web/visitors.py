"""Someone at the pages, without a browser."""

import html
import re

from fastapi.testclient import TestClient

from tests.builders import encounter, lab, order, patient
from tests.sites import TESTER
from wardcast.services.access import keys


class Visitor(TestClient):
    def __init__(self, site, role="write", **options):
        super().__init__(site.asgi, **options)
        self.key = keys.create_key(site.app, TESTER, f"{role} visitor", role)
        self.welcome = self.post("/sign-in", data={"key": self.key.key})
        self.token = field(self.welcome, "token")

    def submit(self, path, **fields):
        return self.post(path, data={"token": self.token} | fields)

    def read(self, path, **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, words(response.text)
        return words(response.text)

    def rows(self, **query):
        """The ward list, by patient."""
        body = self.get("/", params=query).text.partition("<tbody>")[2]
        return {words(re.search(r"<a .*?</a>", row)[0]): words(row) for row in re.findall(r"(?s)<tr .*?</tr>", body)}

    def is_signed_in(self):
        return self.get("/", follow_redirects=False).status_code == 200


def field(response, name):
    return re.search(rf'name="{name}" value="([^"]*)"', response.text)[1]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def inpatient(potassium, ward="3B"):
    """On spironolactone from hour 1, with one result at hour 0."""
    return [
        patient(age_years=70, sex="male", indication="heart_failure"),
        encounter(-1, ward=ward),
        lab(0, potassium),
        lab(0, 80, "egfr"),
        order(1, id="O1"),
    ]


def stored(site, kind):
    return [item["event"] for item in site.get("/v1/patients/p1/events", kind=kind)["items"]]


def refusal(response):
    return words(re.search(r"Not saved.(.*?)</p>", response.text)[1])
