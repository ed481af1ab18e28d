"""A webhook on loopback that records the JSON that it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Recording(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(json.loads(body))
        self.send_response(204)
        self.end_headers()


class Webhook(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Recording)
        self.received = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}/alerts"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
