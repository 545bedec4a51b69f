import pytest

from support.residents import login_scripts


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """Commands that a resident serves. The module's tests share it."""
    with login_scripts(tmp_path_factory.mktemp("resident")) as scripts:
        scripts.warm()
        yield scripts


@pytest.fixture
def fresh(tmp_path):
    """Commands that have no resident yet."""
    with login_scripts(tmp_path) as scripts:
        yield scripts
