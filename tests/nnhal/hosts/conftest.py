import pytest


@pytest.fixture(scope="session", autouse=True)
def library_cache(tmp_path_factory):
    """The libraries are built once for the tests, and not in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def hosts(nnhal_hosts):
    """Put an NPU with these faults and settings behind the delegate and the provider."""
    from tests.support.hosts import NAMES, platform

    def install(*faults, switches=None, **npu):
        return nnhal_hosts(platform(*faults, **npu), **NAMES, **switches or {})

    return install
