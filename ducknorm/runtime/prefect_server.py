"""The child process that is the local Prefect server."""

import asyncio
import os
import sys
from pathlib import Path

from ducknorm.runtime.child import serve_app
from ducknorm.runtime.state import creating


def _app(port: int) -> object:
    os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = (
        f"http://127.0.0.1:{port},http://localhost:{port}"
    )
    os.environ["PREFECT_UI_URL"] = f"http://127.0.0.1:{port}"
    import prefect
    from prefect.server.api.server import create_app

    database = Path(sys.argv[2])
    migrated = database.with_name("migrated")
    with creating(database):
        if (
            not database.exists()
            or not migrated.exists()
            or migrated.read_text() != prefect.__version__
        ):
            asyncio.run(_migrate())
            migrated.write_text(prefect.__version__)
    return create_app(ephemeral=sys.argv[3] != "full")


async def _migrate() -> None:
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    await database.create_db()
    await (await database.engine()).dispose()


if __name__ == "__main__":
    serve_app(_app)
