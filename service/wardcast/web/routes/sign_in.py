"""Signing in and out."""

import re

from fastapi import Request, Response

from wardcast.api.access import ThisApp
from wardcast.errors import UnauthorizedError
from wardcast.services.access import sessions
from wardcast.web.access import COOKIE, FormFields, check_token, session_secret
from wardcast.web.rendering import go_to, page, page_router

router = page_router()

OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
UNSAVED = "Your session had ended, so what you entered was not saved. Sign in, and enter it again."


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/", unsaved: bool = False) -> Response:
    elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return page(request, "sign_in", next=next, fault=UNSAVED if unsaved else None, from_elsewhere=elsewhere)


@router.post("/sign-in")
def sign_in(request: Request, app: ThisApp, typed: FormFields) -> Response:
    then = typed.get("next", "")
    try:
        secret = sessions.sign_in(app, typed.get("key", ""), request.state.request_id)
    except UnauthorizedError as error:
        return page(request, "sign_in", 403, next=then, fault=str(error), from_elsewhere=False)
    sessions.sign_out(app, session_secret(request), request.state.request_id)
    response = go_to(then if OWN_PATH.fullmatch(then) else "/")
    secure = request.url.scheme == "https" or (app.settings.public_url or "").startswith("https:")
    # Lax, so that a link from a CDS Hooks card on another site arrives signed in.
    response.set_cookie(COOKIE, secret, int(sessions.LIFETIME), secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(request: Request, app: ThisApp, typed: FormFields) -> Response:
    if secret := session_secret(request):
        check_token(request, typed)
        sessions.sign_out(app, secret, request.state.request_id)
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE)
    return response
