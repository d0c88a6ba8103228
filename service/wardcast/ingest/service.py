"""Starts the hospital interfaces: checks their settings, runs the MLLP listener, and watches the code map."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from wardcast.errors import InputError
from wardcast.ingest.code_map import load_code_map
from wardcast.ingest.hl7v2.mllp import Listener, tls_context
from wardcast.ingest.interfaces import Interfaces
from wardcast.services.context import SERVICE, App

MAP_CHECK_SECONDS = 10


def open_interfaces(app: App) -> Interfaces:
    """Validates the interface settings and the code map, so that a mistake fails at start-up."""
    interfaces = Interfaces(app)
    load_code_map(interfaces.settings.code_map)
    tls_context(interfaces.settings)
    if interfaces.settings.cds_issuers and not app.settings.public_url:
        raise InputError("A signed token names the address that it is for, so set WARDCAST_PUBLIC_URL too.")
    return interfaces


@asynccontextmanager
async def listening(interfaces: Interfaces) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(Listener(interfaces).run())] if interfaces.settings.mllp_port else []
    if interfaces.settings.code_map:
        tasks.append(asyncio.create_task(_follow_map(interfaces)))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _follow_map(interfaces: Interfaces) -> None:
    """At start-up and after each edit, replay the messages that waited for a code which is now mapped."""
    followed = None
    while True:
        try:
            if (codes := await asyncio.to_thread(lambda: interfaces.codes)) is not followed:
                for message_id in await asyncio.to_thread(interfaces.newly_mapped):
                    await asyncio.to_thread(list, interfaces.replay_each(SERVICE, [message_id]))
                followed = codes
        except Exception:
            structlog.get_logger().exception("replay_failed")
        await asyncio.sleep(MAP_CHECK_SECONDS)
