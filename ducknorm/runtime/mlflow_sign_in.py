"""Keeping the local MLflow UI behind the state folder's secret."""

import base64
import hashlib
import hmac
import json
from dataclasses import dataclass
from http import HTTPStatus

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ducknorm.runtime.mlflow_internals import ASSISTANT_CLOSED

_WELCOME = f"""<!doctype html>
<title>MLflow</title>
<script>
try {{ Object.assign(localStorage, {json.dumps(ASSISTANT_CLOSED)}); }}
finally {{ location.replace("/" + location.hash); }}
</script>
"""
_REFUSAL = (
    "This MLflow server needs you to sign in. Open the link that `ducknorm ui` or `ducknorm serve` "
    "printed, with its token.\nFor an API client, set MLFLOW_TRACKING_TOKEN to the contents of "
    "prefect/password in the state folder.\n"
)


@dataclass(frozen=True)
class SignIn:
    """An ASGI app that passes on only the requests of those who know the password or the token."""

    app: ASGIApp
    password: str
    token: str

    @property
    def cookie(self) -> str:
        """The cookie's name. Browsers share cookies between ports, so each secret has its own."""
        return f"ducknorm-mlflow-{hashlib.sha256(self.token.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        responder = self.app if scope["type"] == "lifespan" else self._route(HTTPConnection(scope))
        await responder(scope, receive, send)

    def _route(self, request: HTTPConnection) -> ASGIApp:
        path = request.scope["path"]
        if path == "/" and _is_same(request.query_params.get("token", ""), self.token):
            return self._welcome()
        if path == "/health" or self._has_cookie(request) or self._has_credentials(request):
            return self.app
        return PlainTextResponse(_REFUSAL, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})

    def _welcome(self) -> Response:
        """Trade the link's token for a cookie, and go on to the page that the link names."""
        response = HTMLResponse(_WELCOME, headers={"Cache-Control": "no-store"})
        # Under `strict`, a link from a report on disk would arrive signed out.
        response.set_cookie(self.cookie, self.token, httponly=True, samesite="lax")
        return response

    def _has_cookie(self, request: HTTPConnection) -> bool:
        """SameSite takes a page on any other local port for this site, so the origin counts too."""
        own_origin = f"http://{request.headers.get('host')}"
        if request.headers.get("origin", own_origin) != own_origin:
            return False
        return _is_same(request.cookies.get(self.cookie, ""), self.token)

    def _has_credentials(self, request: HTTPConnection) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            return _is_same(given, base64.b64encode(self.password.encode()).decode())
        is_known = _is_same(given, self.password) or _is_same(given, self.token)
        return scheme.lower() == "bearer" and is_known


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
