"""The runtime is told of NVIDIA's libraries wherever pip has put them."""

from tarry import _bridge, _nvidia_packages


def test_every_part_of_the_nvidia_package_is_searched(tmp_path, monkeypatch):
    wanted = [tmp_path / "one/nvidia/cu13/lib", tmp_path / "two/nvidia/nccl/lib"]
    for folder in wanted:
        folder.mkdir(parents=True)
        monkeypatch.syspath_prepend(folder.parents[2])
    added = []
    monkeypatch.setattr(_bridge, "add_cuda_library_folder", added.append)
    _nvidia_packages.register()
    assert set(map(str, wanted)) <= set(added)
