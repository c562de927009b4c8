"""A loopback proxy that reads HTTP/2 frames, so that it can cut a response at a chosen point."""

import socket
import socketserver
import threading
from contextlib import suppress

DATA, HEADERS = 0, 1
PREFACE_BYTES = 24


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = ("127.0.0.1", upstream_port)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.attempts = 0
        # The kinds of the server's frames in whose place to hang up, in order.
        self.cuts = []


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            requests = threading.Thread(target=self.relay_requests, args=[upstream], daemon=True)
            requests.start()
            for kind, frame in frames(upstream):
                if self.server.cuts[:1] == [kind]:
                    self.server.cuts.pop(0)
                    break
                self.request.sendall(frame)
            # Closing with unread data would reset the connection, and could lose what was relayed.
            self.request.shutdown(socket.SHUT_WR)
            requests.join()

    def relay_requests(self, upstream):
        with suppress(OSError):
            upstream.sendall(self.request.recv(PREFACE_BYTES, socket.MSG_WAITALL))
            for kind, frame in frames(self.request):
                self.server.attempts += kind == HEADERS
                upstream.sendall(frame)
            upstream.shutdown(socket.SHUT_WR)


def frames(connection):
    with connection.makefile("rb") as stream:
        while len(head := stream.read(9)) == 9:
            yield head[3], head + stream.read(int.from_bytes(head[:3], "big"))
