"""Probes and metrics."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from wardcast.api import metrics
from wardcast.api.access import Reader, ThisApp
from wardcast.api.problems import documented
from wardcast.services.operations.health import check_ready

router = APIRouter(tags=["Service"])


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz", responses=documented(503))
def is_ready(app: ThisApp) -> dict[str, str]:
    """The solvers are compiled before any request is taken, so this asks only whether the database takes writes."""
    check_ready(app)
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(401, 403, 429, 503))
def get_metrics(app: ThisApp, caller: Reader) -> PlainTextResponse:
    """For Prometheus. No patient's id or value is in it."""
    caller.require_whole_site()
    return PlainTextResponse(metrics.exposition(app), media_type="text/plain; version=0.0.4")
