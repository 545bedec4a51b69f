import asyncio
import inspect

import pytest

from support.transfer import Rig


@pytest.fixture(params=["direct", "grpc"])
def rig(request, tmp_path):
    return Rig(tmp_path.resolve(), over_grpc=request.param == "grpc")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run this folder's `async def` tests inside their rig. None may leave a temporary file behind."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    rig = pyfuncitem.funcargs["rig"]
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    rig.run(lambda: asyncio.wait_for(pyfuncitem.obj(**arguments), 120))
    assert rig.leftovers() == []
    return True
