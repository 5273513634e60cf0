"""A failure here breaks users' checkpoints: do not make the fixture again."""

import json

import pytest

from fixtures.stored_states import LOADERS, STATES


@pytest.mark.parametrize("name", LOADERS)
def test_a_stored_state_gives_the_rest_of_its_epoch(service, name):
    stored = json.loads(STATES.read_text())[name]
    loader = LOADERS[name](service)
    loader.load_state_dict(stored["state"])
    assert [batch.tolist() for batch in loader] == stored["rest"]
