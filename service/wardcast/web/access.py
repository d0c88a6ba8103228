"""Session authentication and CSRF protection for the pages."""

import hmac
from typing import Annotated

from fastapi import Depends, Request, Response

from wardcast.api.access import ThisApp, admitted
from wardcast.errors import ForbiddenError
from wardcast.services.access import sessions
from wardcast.services.context import Principal

COOKIE = "wardcast_session"
MOST_FIELDS = 30


def session_secret(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def is_framed(request: Request) -> bool:
    return request.headers.get("sec-fetch-dest") in ("iframe", "frame")


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    """Lax, so that a link from another site arrives signed in. In the EHR's frame, it is kept apart for that EHR."""
    app = request.app.state.wardcast
    secure = request.url.scheme == "https" or (app.settings.public_url or "").startswith("https:")
    plain, apart = f"SameSite=lax{'; Secure' if secure else ''}", "SameSite=None; Secure; Partitioned"
    cookies = [(value, seconds, plain)]
    if app.smart.frame_origins:
        # A browser may send both kinds, so setting one clears the other.
        used, other = (apart, plain) if is_framed(request) else (plain, apart)
        cookies = [("", 0, other), (value, seconds, used)]
    for text, age, scope in cookies:
        response.headers.append("set-cookie", f"{name}={text}; Max-Age={age}; Path=/; HttpOnly; {scope}")


def viewer(request: Request, app: ThisApp) -> Principal:
    caller = sessions.resume(app, session_secret(request), request.state.request_id)
    request.state.caller, request.state.form_token = caller, sessions.form_token(session_secret(request))
    return admitted(request, caller)


async def _typed(request: Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ForbiddenError(
            "This form came from another site, so nothing was done. Open the page here, and try again."
        )
    form = await request.form(max_files=0, max_fields=MOST_FIELDS)
    return {name: str(value).strip() for name, value in form.items()}


Viewer = Annotated[Principal, Depends(viewer)]
FormFields = Annotated[dict[str, str], Depends(_typed)]


def check_token(request: Request, typed: FormFields) -> None:
    sent, expected = typed.get("token", ""), sessions.form_token(session_secret(request))
    if not hmac.compare_digest(sent.encode(errors="replace"), expected.encode()):
        raise ForbiddenError("This form is not from your present session, so nothing was done. Load its page again.")


def _editor(request: Request, caller: Viewer, typed: FormFields) -> Principal:
    check_token(request, typed)
    caller.require("write")
    return caller


Editor = Annotated[Principal, Depends(_editor)]
