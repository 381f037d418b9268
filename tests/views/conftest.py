import pytest

from tests.support.views import SiteView


@pytest.fixture
def view(search):
    return SiteView(search)
