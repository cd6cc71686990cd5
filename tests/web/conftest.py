import re
from importlib.util import find_spec

import pytest
from support import unavailable
from web.browsing import browser, page, site  # noqa: F401

from surefoot import Agent
from surefoot.testing import ScriptedModel

if not all(map(find_spec, ["fastapi", "uvicorn", "sse_starlette", "a2a", "ag_ui"])):

    def pytest_pycollect_makemodule():
        unavailable("the extra web is not installed")


def planner(prompt):
    """The last goal in the prompt is its own plan, between << and >>."""
    plans = re.findall(r"<<(.*?)>>", prompt, re.DOTALL)
    return plans[-1] if plans and "A person denied" not in prompt else "give_up('There is no way')"


@pytest.fixture(scope="module")
def office():
    from web.helpers import Office

    return Office()


@pytest.fixture(scope="module")
def agent(office, tmp_path_factory):
    store = tmp_path_factory.mktemp("served") / "runs.db"
    return Agent(office.tools, model=ScriptedModel(planner), store=store)


@pytest.fixture(scope="module")
def api(agent):
    from web.helpers import TOKEN, serving

    from surefoot.web import create_app

    with serving(create_app(agent, token=TOKEN, rate=10_000)) as client:
        yield client


@pytest.fixture
def speaking(tmp_path):
    """A server whose planner is a Speaker."""
    from web.helpers import TOKEN, Speaker, serving

    from surefoot.web import create_app

    with serving(create_app(Agent(model=(speaker := Speaker()), store=tmp_path / "runs.db"), token=TOKEN)) as client:
        yield client, speaker


@pytest.fixture(autouse=True)
def no_blocking(store_off_the_loop):
    """For every test here."""
