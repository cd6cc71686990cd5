"""Schemathesis against the OpenAPI document. SUREFOOT_TEST_EXAMPLES sets how many requests each route gets."""

import os

import pytest
from support import unavailable
from web.helpers import AUTHORIZED

try:
    import schemathesis
    from hypothesis import HealthCheck, given, settings
    from hypothesis import strategies as st
    from schemathesis import checks
except ImportError:
    schemathesis = None

PLANS = ["answer(echo(1))", "answer(ask('Who?', returns=list[int]))", "send('x')\nanswer(pay('x'))", "answer(flaky())"]


@pytest.mark.parametrize("mode", ["positive", "negative"])
def test_no_request_gets_a_500_or_an_answer_that_the_document_does_not_describe(api, mode):
    if schemathesis is None:
        unavailable("schemathesis is not installed")
    schema = schemathesis.openapi.from_dict(api.get("openapi.json").json())
    checks.load_all_checks()
    wanted = [checks.not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) >= 16
    examples = int(os.environ.get("SUREFOOT_TEST_EXAMPLES", "5"))

    def try_out(operation):
        @settings(
            max_examples=examples, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
        )
        @given(operation.as_strategy(schemathesis.GenerationMode(mode)), st.sampled_from([*PLANS, None]))
        def request(case, plan):
            if plan and "run_id" in case.path_parameters:  # Made-up ids would get no further than 404.
                case.path_parameters.update(run_id=api.start(plan=plan)["id"], request_id="q1")
            if operation.path.endswith("/events"):
                case.query["follow"] = False
            case.call_and_validate(base_url=api.root, headers=AUTHORIZED, checks=wanted, timeout=60)

        request()

    for operation in operations:
        if mode == "positive" or operation.body or operation.query:
            try_out(operation)
