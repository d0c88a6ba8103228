"""A webhook receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.postgres import free_port


class Receiver:
    """It is down except inside `with`. It answers `status(notice)`, and keeps what it answered with a 2xx."""

    def __init__(self):
        self.port, self.taken, self.status = free_port(), [], lambda notice: 204
        self.url = f"http://127.0.0.1:{self.port}/in"
        self.headers = {}

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if (status := receiver.status(json.loads(body))) < 300:
                    receiver.taken.append((self.headers, body))
                self.send_response(status)
                for name, value in receiver.headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def notices(self):
        return [json.loads(body) for _, body in self.taken]
