import tempfile

import pytest

from workers.sandbox.backend import Bundle, SandboxError
from workers.sandbox.folders import BundleFolders, PrivateFolder


def bundle(key):
    return Bundle(key, {"environment/tools.py": key.encode() * 10})


def unpack(folders, key):
    with folders.use(bundle(key)) as path:
        return path


@pytest.mark.parametrize("bound", [{"max_bundles": 2}, {"max_bytes": 25}])
def test_the_least_recently_used_bundle_goes_first(tmp_path, bound):
    folders = BundleFolders(tmp_path, **bound)
    first, _, again, last = (unpack(folders, key) for key in "abac")
    assert first == again
    assert set(tmp_path.iterdir()) == {first, last}


def test_a_bundle_in_use_is_never_removed(tmp_path):
    folders = BundleFolders(tmp_path, max_bundles=0)
    with folders.use(bundle("a")) as path:
        unpack(folders, "a")
        assert (path / "environment/tools.py").read_text() == "a" * 10
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["../out", "environment/../../out", "{tmp_path}/out"])
def test_a_path_that_leaves_its_bundle_is_refused(tmp_path, name):
    leaving = Bundle("a", {name.format(tmp_path=tmp_path): b""})
    with pytest.raises(SandboxError, match="leaves its bundle"), BundleFolders(tmp_path).use(leaving):
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_live_workers_folder_is_left_alone_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    live = PrivateFolder()
    PrivateFolder().remove()
    assert list(tmp_path.iterdir()) == [live.path]
    live.remove()
