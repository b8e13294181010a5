"""MLflow's web application, for the pages that it serves itself and no others. Run as `python -m` with a port."""

import os
import sys
import threading
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from mlflow.server.fastapi_app import app as mlflow_app
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse


async def app(scope: Any, receive: Any, send: Any) -> None:
    """MLflow trusts a page on any port of localhost."""
    headers = Headers(scope=scope) if "headers" in scope else Headers()
    foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
    await (PlainTextResponse("Other pages may not use this server.", 403) if foreign else mlflow_app)(
        scope, receive, send
    )


def _end_with_parent() -> None:
    sys.stdin.read()  # a pipe that closes however the parent ends
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    uvicorn.run(app, host=sys.argv[1], port=int(sys.argv[2]), access_log=False)
