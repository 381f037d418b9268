"""Programs from conda-forge, with no conda installed."""

import asyncio
from pathlib import Path

from trailfold.errors import SettingsError, needing_extra


def install(package: str, prefix: Path, remedy: str, *, with_dependencies: bool = True) -> None:
    with needing_extra("local"):
        import rattler

    async def fetch() -> None:
        if with_dependencies:
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
        else:
            query = rattler.Gateway().query(["conda-forge"], ["noarch"], [package], recursive=False)
            records = [
                max((r for found in await query for r in found), key=lambda r: r.build_number)
            ]
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(fetch())
    except Exception as error:
        # The library's exceptions share no base class.
        raise SettingsError(
            f"cannot get {package} from conda-forge: {' '.join(str(error).split())[:200]}", remedy
        ) from None
