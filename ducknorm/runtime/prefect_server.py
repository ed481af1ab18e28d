"""The child process that is the local Prefect server."""

import asyncio
import os
import sys
from pathlib import Path

from ducknorm.runtime import prefect_internals
from ducknorm.runtime.child import serve_app
from ducknorm.runtime.state import creating


def _app(port: int) -> object:
    url = f"http://127.0.0.1:{port}"
    os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = f"{url},http://localhost:{port}"
    os.environ["PREFECT_UI_URL"] = url
    import prefect
    from prefect.server.api.server import create_app

    from ducknorm.runtime.busy_retry import BusyRetry

    database = Path(sys.argv[2])
    migrated = database.with_name("migrated")
    with creating(database):
        is_current = migrated.exists() and migrated.read_text() == prefect.__version__
        if not (database.exists() and is_current):
            asyncio.run(_migrate())
            migrated.write_text(prefect.__version__)
    app = create_app(ephemeral=sys.argv[3] != "full")
    prefect_internals.add_api_middleware(app, BusyRetry)
    return app


async def _migrate() -> None:
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    await database.create_db()
    await (await database.engine()).dispose()


if __name__ == "__main__":
    serve_app(_app)
