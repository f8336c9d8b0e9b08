"""Install micromamba from conda-forge into the given folder, on a machine that has no conda tool."""

import asyncio
import os
import sys

import rattler


async def main(prefix: str) -> None:
    records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


asyncio.run(main(os.path.abspath(sys.argv[1])))
os._exit(0)  # rattler's worker threads can crash the interpreter as it shuts down
