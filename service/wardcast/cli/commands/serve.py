"""`wardcast serve`."""

import os
import signal
import socket
import ssl
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from wardcast.errors import InputError

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes. One for each core is enough.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Serve a simulated ward, and print a key for it.")] = False,
    tls_certificate: Annotated[Path | None, typer.Option(exists=True, help="A PEM chain, to serve HTTPS.")] = None,
    tls_key: Annotated[Path | None, typer.Option(exists=True, help="Its private key.")] = None,
) -> None:
    """Migrate the database, warm the solvers, and serve."""
    _check_free(host, port)
    _check_tls(tls_certificate, tls_key)
    # uvicorn re-raises SIGTERM after a graceful stop. Treating it as Ctrl-C lets the temporary folder be removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="wardcast-") as scratch:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
        if demo and not os.environ.get("WARDCAST_DATABASE_URL"):
            os.environ["WARDCAST_DATABASE_URL"] = f"sqlite:///{scratch}/demo.sqlite"  # *.db would be read as metrics
        name = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        _prepare(f"{'https' if tls_certificate else 'http'}://{name}:{port}", demo)

        import uvicorn

        uvicorn.run(
            "wardcast.api.app:create_worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            ssl_certfile=tls_certificate,
            ssl_keyfile=tls_key,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
            timeout_worker_healthcheck=60,
        )
    # A normal exit would wait for a long or stuck background step. The next start resumes it.
    os._exit(0)


def _check_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None


def _check_tls(certificate: Path | None, key: Path | None) -> None:
    if certificate is None:
        if key is not None:
            raise InputError("--tls-key needs --tls-certificate.")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InputError(
            "Give --tls-certificate a PEM chain, and --tls-key its own PEM private key, with no passphrase."
        ) from None


def _prepare(address: str, demo: bool) -> None:
    """What is done once, before any worker starts."""
    import structlog

    from wardcast import logs
    from wardcast.api.app import create_app
    from wardcast.demo.seeding import seed, welcome
    from wardcast.jobs import engine
    from wardcast.services.context import App
    from wardcast.settings import refuse_misspelt

    refuse_misspelt(os.environ)
    app = App.open()
    create_app(app)  # validates the interface settings once, before any worker starts
    logs.configure(app.settings.log_level)
    structlog.get_logger().info("warming", note="The first start compiles the solvers, which can take a minute.")
    app.warm()
    if app.settings.background:
        engine.prepare(app.database)
    if demo:
        typer.echo(welcome(address, seed(app)))
    app.database.close()
    structlog.get_logger().info("starting", address=address)
