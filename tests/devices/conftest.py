"""The stand-in changes its whole process, so in a plain run these tests get one of their own."""


def pytest_ignore_collect(collection_path, config):
    is_launcher = collection_path.name == "test_own_process.py"
    return True if is_launcher == (config.getoption("device") == "standin") else None
