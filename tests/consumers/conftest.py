from contextlib import closing

import pytest
from support.members import Plant, train_model


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    return train_model(tmp_path_factory.mktemp("models") / "small.hccp")


@pytest.fixture
def plant(bus, small_model):
    with closing(Plant(bus, small_model)) as plant:
        plant.create_topics()
        yield plant
