"""An HTTP proxy on loopback that records what it is sent, and forwards nothing."""

import socketserver
import threading


class Recording(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.received.append(self.request.recv(65536))
        self.request.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")


class Proxy(socketserver.TCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Recording)
        self.received = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        names = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        self.variables = dict.fromkeys(names, self.url) | {"no_proxy": "", "NO_PROXY": ""}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
