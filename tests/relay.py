"""A TCP relay on loopback, to stand between a replica and its leader."""

import contextlib
import socket
import struct
import threading

from harness import DEADLINE


class Relay:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        self._mute = set()
        self._is_open = True
        self._turned_away = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut("close")

    def cut(self, how):
        """Ends the present connections by a "reset" or a "close", or makes them "silent"."""
        with self._changed:
            if how == "silent":
                self._mute.update(self._sockets)
                return
            self._mute.update(self._sockets)
            while self._sockets:
                self._end(self._sockets.pop(), how)

    @contextlib.contextmanager
    def outage(self):
        """Resets every connection for the length of the block, and until three new ones have been turned away."""
        with self._changed:
            self._is_open, self._turned_away = False, 0
            self.cut("reset")
        yield
        with self._changed:
            self._changed.wait_for(lambda: self._turned_away >= 3, DEADLINE)
            self._is_open = True

    @staticmethod
    def _end(end, how):
        with contextlib.suppress(OSError):
            if how == "reset":
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.shutdown(socket.SHUT_RD)  # This wakes the thread that reads it, and sends nothing.
        end.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._connect(self._listener.accept()[0])

    def _connect(self, near):
        with self._changed:
            far = socket.socket()
            if not self._is_open or far.connect_ex(self._target) != 0:
                self._turned_away += 1
                self._changed.notify_all()
                self._end(near, "reset")
                far.close()
                return
            self._sockets += [near, far]
        for pair in ((near, far), (far, near)):
            threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                with self._changed:
                    if source not in self._mute:
                        sink.sendall(data)
        with self._changed, contextlib.suppress(OSError):
            if source not in self._mute:
                sink.shutdown(socket.SHUT_WR)
