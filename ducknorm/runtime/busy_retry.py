"""Middleware for the local Prefect server, which repeats a request that lost a race for SQLite.

SQLite does not wait for a transaction that reads and then writes: if another wrote in between, it
fails at once. Prefect answers 503, and its client sleeps for two seconds before it asks again.
"""

import asyncio
from collections import deque

from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PAUSES = (0.01, 0.05, 0.25)  # seconds; a longer conflict is left to the client's own retries


class BusyRetry:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        exchange = _Exchange(receive, send)
        for pause in _PAUSES:
            try:
                return await self._app(dict(scope), exchange.receive, exchange.send)
            except OperationalError as error:
                if exchange.is_answered or not _is_busy(error):
                    raise
            await asyncio.sleep(pause)
            exchange.rewind()
        return await self._app(scope, exchange.receive, exchange.send)


class _Exchange:
    """A request that can be read again, and its response."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._received: list[Message] = []
        self._unread: deque[Message] = deque()
        self.is_answered = False

    def rewind(self) -> None:
        self._unread = deque(self._received)

    async def receive(self) -> Message:
        if self._unread:
            return self._unread.popleft()
        message = await self._receive()
        self._received.append(message)
        return message

    async def send(self, message: Message) -> None:
        self.is_answered = True
        await self._send(message)


def _is_busy(error: OperationalError) -> bool:
    return getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
