import pytest
import torch

from tests.device.parts import write_data


@pytest.fixture
def gpu_or_stand_in(request):
    """The stand-in, or None where `cuda` is a GPU."""
    return None if torch.cuda.is_available() else request.getfixturevalue("stand_in")


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    write_data(folder := tmp_path_factory.mktemp("data"))
    return folder
