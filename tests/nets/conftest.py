import pytest
import torch


@pytest.fixture(autouse=True)
def threads(request):
    """One thread unless a test asks for more: on tiny tensors a second one only waits."""
    before = torch.get_num_threads()
    torch.set_num_threads(getattr(request, "param", 1))
    yield torch.get_num_threads()
    torch.set_num_threads(before)
