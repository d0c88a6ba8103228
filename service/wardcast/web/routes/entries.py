"""The forms on a patient's page: answering an alert, and entering or withdrawing a result, an order or a dose."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Query, Request, Response
from pydantic import ValidationError

from wardcast.alerts import life
from wardcast.api.access import ThisApp
from wardcast.api.parameters import PatientId, RowId
from wardcast.api.problems import status_and_headers
from wardcast.api.routes.alerts import Acknowledgement
from wardcast.errors import ConflictError, InputError
from wardcast.record.catalog import find_drugs
from wardcast.record.checks import read_written_value
from wardcast.record.events import Lab
from wardcast.record.timeline import Timeline
from wardcast.services.records import entries, recording
from wardcast.services.records.reading import open_record
from wardcast.services.records.slips import Entry
from wardcast.web import medication
from wardcast.web.access import Editor, FormFields
from wardcast.web.rendering import clock_of, go_to, page_router
from wardcast.web.routes.patient import Refusal, patient_page
from wardcast.web.what_if import PageQuery
from wardcast.web.wording import heading, patient_url

router = page_router()


class RepeatedTimeError(InputError):
    """A time that is ambiguous because the clocks go back. The form is shown again, asking which is meant."""


@dataclass
class Submission:
    """One posted form. It leads back to the patient's page, which says what was done, or why nothing was."""

    request: Request
    app: ThisApp
    caller: Editor
    id: PatientId
    typed: FormFields
    asked: Annotated[PageQuery, Query()]

    def attempt(self, form: str, act: Callable[[], str]) -> Response:
        try:
            return go_to(f"{patient_url(self.id)}?{urlencode({'monitor': self.asked.monitor, 'done': act()})}")
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"{heading(str(fault['loc'][0]))}: {fault['msg'].removeprefix('Value error, ')}."
            refusal = Refusal(form, message, self.typed, 422)
        except entries.UnconfirmedError as error:
            refusal = Refusal(form, str(error), self.typed, 422, error.confirmation)
        except RepeatedTimeError as error:
            refusal = Refusal(form, str(error), {**self.typed, "fold": ""}, 422)
        except (InputError, ConflictError) as error:
            refusal = Refusal(form, str(error), self.typed, status_and_headers(error)[0])
        return patient_page(self.request, self.app, self.caller, self.id, self.asked, refusal)

    def time(self) -> datetime:
        """The form's date and time of day, on the site's clock."""
        try:
            typed = datetime.fromisoformat(f"{self.typed.get('date')}T{self.typed.get('time')}")
        except ValueError:
            raise InputError("Give a date and a time of day.") from None
        if not 1900 <= typed.year < 2200:
            raise InputError(f"The year is {typed.year}. Check the date.")
        first, second = (typed.replace(tzinfo=clock_of(self.app).zone, fold=fold) for fold in (0, 1))
        if first.utcoffset() == second.utcoffset():
            return first
        if first.timestamp() > second.timestamp():
            raise InputError(f"There is no {typed:%H:%M} on that day, since the clocks go forward. Check the time.")
        if (fold := self.typed.get("fold")) not in ("0", "1"):
            raise RepeatedTimeError(f"{typed:%H:%M} comes twice on that day, since the clocks go back. Say which.")
        return second if fold == "1" else first

    def seen(self) -> int:
        """The alert's sequence as it was shown. With none, the alert counts as unread since it opened."""
        return int(text[:18]) if (text := self.typed.get("sequence", "")).isdecimal() else 0

    def timeline(self) -> Timeline:
        return open_record(self.app, self.id).timeline

    def enter(self, entry: Entry) -> None:
        adds = self.typed.get("replaces") == medication.ON_TOP
        entries.enter(self.app, self.caller, self.id, entry, adds, self.typed.get("confirmed", ""))


Form = Annotated[Submission, Depends()]


@router.post("/patients/{id}/alerts/{alert_id}")
def answer_alert(form: Form, alert_id: RowId) -> Response:
    def act() -> str:
        typed = form.typed
        answer = Acknowledgement.model_validate({name: typed.get(name) or None for name in ("reason", "action")})
        response: life.Response = "overridden" if typed.get("response") == "overridden" else "acknowledged"
        entries.answer(form.app, form.caller, form.id, alert_id, response, answer.reason, form.seen(), answer.action)
        return response

    return form.attempt(f"alert-{alert_id}", act)


@router.post("/patients/{id}/alerts/{alert_id}/close")
def close_alert(form: Form, alert_id: RowId) -> Response:
    def act() -> str:
        if (reason := Acknowledgement(reason=form.typed.get("reason") or None).reason) is None:
            raise InputError("Closing an alert needs its reason.")
        entries.close(form.app, form.caller, form.id, alert_id, reason, form.seen())
        return "closed"

    return form.attempt(f"close-{alert_id}", act)


@router.post("/patients/{id}/results")
def enter_result(form: Form) -> Response:
    def act() -> str:
        analyte, _, unit = form.typed.get("test", "").partition(" ")
        if read_written_value(value := form.typed.get("value", "")) is None:
            raise InputError("Write the result as a number, such as 4.8 or >6.5.", "value")
        time, hemolyzed = form.time(), "hemolyzed" in form.typed
        result = Lab(analyte=analyte, unit=unit, value=value, collected_at=time, hemolyzed=hemolyzed)
        form.enter(result)
        return "result"

    return form.attempt("result", act)


@router.post("/patients/{id}/orders")
def enter_order(form: Form) -> Response:
    def act() -> str:
        now = (clock := clock_of(form.app)).local(clock.now)
        is_open = not form.typed.get("time") and form.typed.get("date", "") in ("", now.date().isoformat())
        order = medication.order_from(form.typed, form.timeline(), None if is_open else form.time(), now)
        form.enter(order)
        return "stop" if order.dose == 0 else "order" if find_drugs(order.drug) else "not_modelled"

    return form.attempt("order", act)


@router.post("/patients/{id}/doses")
def chart_dose(form: Form) -> Response:
    def act() -> str:
        dose = medication.dose_from(form.typed, form.timeline(), form.time())
        form.enter(dose)
        return "dose" if find_drugs(dose.drug) else "not_modelled"

    return form.attempt("dose", act)


@router.post("/patients/{id}/withdrawals")
def withdraw_entry(form: Form) -> Response:
    def act() -> str:
        kind, event_id = form.typed.get("kind", ""), form.typed.get("event", "")
        recording.withdraw(form.app, form.caller, form.id, kind, event_id, entries.BY_HAND, entries.BY_HAND)
        return "withdrawn"

    return form.attempt("withdrawal", act)
