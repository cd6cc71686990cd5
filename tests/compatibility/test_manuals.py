"""Each Python example of a released manual still runs, and prints what it did unless the changelog says otherwise."""

import gzip
import json

import manual
import pytest
from compatibility.release import MANUALS

RELEASED = {
    f"{file.name.removesuffix('.json.gz')}/{page}": text
    for file in sorted(MANUALS.iterdir())
    for page, text in json.loads(gzip.decompress(file.read_bytes())).items()
}
# For each example of a page that now prints something else, words from its upgrade step.
UPGRADE_STEPS = {"0.1.0/README.md": ["Read `request.kind` and `request.changes`"]}


@pytest.mark.parametrize("page", RELEASED)
def test_its_examples_still_run(page, tmp_path):
    files = manual.save_files(RELEASED[page], tmp_path)
    outputs = manual.run_examples(RELEASED[page], tmp_path)
    for name in files:
        if name.endswith(".py"):
            manual.run_script(name, tmp_path)

    changed = [(shown, printed) for shown, printed in outputs if printed != shown]
    steps = UPGRADE_STEPS.get(page, [])
    assert len(changed) == len(steps), changed
    changelog = " ".join((manual.ROOT / "CHANGELOG.md").read_text("utf-8").split())
    assert [step for step in steps if step not in changelog] == []
