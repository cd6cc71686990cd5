import json

import pytest

from surefoot.models.local.runtime import quantisation


@pytest.mark.parametrize(
    ("config", "kind"), [({"hidden_size": 2048}, "Q6K"), ({"hidden_size": 576}, "Q8_0"), ({}, "Q6K")]
)
def test_a_model_is_quantised_to_a_form_that_fits_its_width(tmp_path, config, kind):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert quantisation(tmp_path) == kind
