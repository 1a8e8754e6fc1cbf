"""An HTTP server on a loopback port that answers by script. Import the fixture in a conftest."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def scripted():
    """Starts an HTTP server. `answer(request)` gives a status, a body and perhaps headers."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                request = SimpleNamespace(
                    method=self.command, path=self.path, headers=self.headers, body=body
                )
                server.requests.append(request)
                status, content, *headers = answer(request)
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for pair in dict({"Content-Type": "application/json"}, **dict(*headers)).items():
                    self.send_header(*pair)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
