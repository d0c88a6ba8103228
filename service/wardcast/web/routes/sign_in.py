"""Signing in with a key, through the hospital's provider or by a launch from the EHR; and signing out."""

import re
import secrets
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from wardcast.api.access import ThisApp
from wardcast.errors import ForbiddenError, InputError, NotFoundError, UnauthorizedError
from wardcast.ingest.fhir.context import Directory
from wardcast.ingest.fhir.resources import Patient
from wardcast.ingest.requests import ThisInterfaces
from wardcast.services.access import providers, sessions, sign_on
from wardcast.services.access.sign_on import Attempt, Kind
from wardcast.services.context import App
from wardcast.web.access import COOKIE, FormFields, is_framed, session_secret, set_cookie
from wardcast.web.rendering import go_to, page, page_router
from wardcast.web.wording import patient_url

router = page_router()

OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,1000}")
UNSAVED = "Your session had ended, so what you entered was not saved. Sign in, and enter it again."
SIGNED_OUT = "wardcast_signed_out"
SIGNED_OUT_SECONDS = 30 * 86_400
Parameter = Annotated[str, Query(min_length=1, max_length=4000)]


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/", unsaved: bool = False) -> Response:
    if is_framed(request):
        lost = ", so what you entered was not saved" if unsaved else ""
        return _launch_fault(request, f"This session has ended{lost}.")
    elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return page(request, "sign_in", next=next, fault=UNSAVED if unsaved else None, from_elsewhere=elsewhere)


@router.post("/sign-in")
def sign_in(request: Request, app: ThisApp, typed: FormFields) -> Response:
    then = typed.get("next", "")
    try:
        secret = sessions.sign_in(app, typed.get("key", ""), request.state.request_id)
    except UnauthorizedError as error:
        return page(request, "sign_in", 403, next=then, fault=str(error), from_elsewhere=False)
    return _enter(request, app, secret, then)


@router.get("/sign-in/start")
def go_to_provider(request: Request, app: ThisApp, next: str = "/") -> Response:
    attempt = Attempt("sign-in", secrets.token_urlsafe(32))
    return _leave(request, attempt, sign_on.provider_url(app, attempt, SIGNED_OUT in request.cookies), next)


@router.get("/sign-in/callback")
def back_from_provider(request: Request, app: ThisApp) -> Response:
    attempt, then = _attempt(request, "sign-in")
    try:
        person, _ = sign_on.finish(app, attempt, request.query_params, request.state.request_id)
    except (UnauthorizedError, ForbiddenError) as error:
        response = page(request, "sign_in", 403, next=then, fault=str(error), from_elsewhere=False)
        # Without this, the provider would offer the same account again and again.
        set_cookie(request, response, SIGNED_OUT, "1", SIGNED_OUT_SECONDS)
    else:
        response = _enter(request, app, sessions.start(app, person), then)
        set_cookie(request, response, SIGNED_OUT, "", 0)
    set_cookie(request, response, _cookie_of(attempt.derived("state")), "", 0)
    return response


@router.get("/smart/launch")
def launch(request: Request, app: ThisApp, iss: Parameter, launch: Parameter) -> Response:
    attempt = Attempt("smart", secrets.token_urlsafe(32))
    return _leave(request, attempt, sign_on.launch_url(app, attempt, iss, launch))


@router.get("/smart/callback")
def back_from_ehr(request: Request, app: ThisApp, interfaces: ThisInterfaces) -> Response:
    attempt, _ = _attempt(request, "smart")
    try:
        person, token = sign_on.finish(app, attempt, request.query_params, request.state.request_id)
        patient_id = _launched_patient(Directory(app, interfaces.codes), token)
        secret = sessions.start(app, sign_on.for_patient(app, person, patient_id))
    except (UnauthorizedError, ForbiddenError) as error:
        response = _launch_fault(request, str(error))
    except NotFoundError:
        response = _launch_fault(request, "wardcast has no record of this patient, so it has assessed nothing.", 404)
    else:
        response = _enter(request, app, secret, patient_url(patient_id))
    set_cookie(request, response, _cookie_of(attempt.derived("state")), "", 0)
    return response


@router.get("/.well-known/jwks.json")
def public_keys(app: ThisApp) -> Response:
    """For the EHR, to check wardcast's signed requests for tokens."""
    key = app.smart.signing_key
    return JSONResponse({"keys": [key.as_dict(private=False)] if key else []})


@router.post("/sign-out")
def sign_out(request: Request, app: ThisApp, _typed: FormFields) -> Response:
    """It needs no token, so that a tab from an earlier session ends the present one too."""
    sessions.sign_out(app, session_secret(request), request.state.request_id)
    response = go_to("/sign-in")
    set_cookie(request, response, COOKIE, "", 0)
    if app.oidc.issuer:
        set_cookie(request, response, SIGNED_OUT, "1", SIGNED_OUT_SECONDS)
    return response


def _enter(request: Request, app: App, secret: str, then: str) -> Response:
    sessions.sign_out(app, session_secret(request), request.state.request_id)
    response = go_to(then if OWN_PATH.fullmatch(then) else "/")
    set_cookie(request, response, COOKIE, secret, int(sessions.LIFETIME))
    return response


def _cookie_of(state: str) -> str:
    """Each attempt has its own, so that two tabs can sign on at once."""
    return f"wardcast_attempt_{state[:8]}"


def _leave(request: Request, attempt: Attempt, url: str, then: str = "") -> Response:
    response, kept = go_to(url), quote(then if OWN_PATH.fullmatch(then) else "", safe="")
    name = _cookie_of(attempt.derived("state"))
    set_cookie(request, response, name, f"{attempt.secret}.{kept}", int(sign_on.ATTEMPT_LASTS))
    return response


def _attempt(request: Request, kind: Kind) -> tuple[Attempt, str]:
    """With no cookie, it is a new attempt, whose state no answer can match."""
    secret, _, then = request.cookies.get(_cookie_of(request.query_params.get("state", "")), "").partition(".")
    return Attempt(kind, secret or secrets.token_urlsafe(32)), unquote(then)


def _launched_patient(directory: Directory, token: providers.Json) -> str:
    if not isinstance(fhir_id := token.get("patient"), str) or not fhir_id.strip("."):
        raise ForbiddenError("The EHR named no patient.")
    if directory.codes.patient_identifier_system is None:
        return fhir_id
    address = f"{directory.app.smart.fhir_server}/Patient/{quote(fhir_id, safe='')}"
    try:
        return directory.id_of(Patient.model_validate(providers.read_with(token, address)))
    except (InputError, ValidationError):
        raise ForbiddenError("The EHR's patient lacks the identifier that wardcast knows patients by.") from None


def _launch_fault(request: Request, cause: str, status: int = 403) -> Response:
    cure = "Open wardcast from the patient's chart in the EHR."
    return page(request, "fault", status, title="Not opened", cause=cause, cure=cure, way_out=False)
