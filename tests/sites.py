"""A whole site in this process, on a clock that the test sets."""

from dataclasses import replace

from fastapi.testclient import TestClient

from tests.builders import at
from wardcast.api.app import create_app
from wardcast.services.access import keys
from wardcast.services.context import App, Principal
from wardcast.services.records import recording
from wardcast.settings import Settings

TESTER = Principal("tester", "admin")


class Site:
    """`hours` is the present, in hours after `builders.START`. `api` calls with an admin's key."""

    def __init__(self, database_url, hours=0, **settings):
        self.hours = hours
        opened = App.open(Settings(database_url=database_url, background=False, **settings))
        self.app = replace(opened, clock=lambda: at(self.hours))
        self.asgi = create_app(self.app)
        self.api = self.client("admin")

    def client(self, role):
        key = keys.create_key(self.app, TESTER, f"{role} key", role).key
        return TestClient(self.asgi, headers={"Authorization": f"Bearer {key}"})

    def set(self, **settings):
        self.app.settings = self.app.settings.model_copy(update=settings)

    def send(self, patient_id, *events, hours=None):
        """Store events, creating the patient if need be; with `hours`, at that time."""
        self.hours = self.hours if hours is None else hours
        checked = {patient_id: recording.checked(self.app, events)}
        return recording.record(self.app, TESTER, checked, "test", create=True)[patient_id]

    def get(self, path, **query):
        response = self.api.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def forecast(self, patient_id, **query):
        """Without what differs between two servings of one forecast."""
        served = self.get(f"/v1/patients/{patient_id}/forecast", **query)
        return {name: value for name, value in served.items() if name not in ("id", "patient_id", "known_at")}

    def alerts(self, code=None, **query):
        return [alert for alert in self.get("/v1/alerts", **query)["items"] if code in (None, alert["code"])]

    def close(self):
        self.app.database.close()


def body(event):
    """An event as it is posted."""
    return event.model_dump(mode="json", exclude_unset=True)
