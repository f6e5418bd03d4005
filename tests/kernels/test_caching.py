from dspur.kernels import caching


def test_a_change_to_a_helper_changes_the_key_of_the_kernels_that_use_it(tmp_path, monkeypatch):
    kernels = tmp_path / "kernels"
    kernels.mkdir()
    monkeypatch.setattr(caching, "__file__", str(kernels / "caching.py"))
    (kernels / "top.py").write_text("from dspur.kernels.middle import f\n")
    (kernels / "middle.py").write_text("from dspur.kernels.bottom import g\n")
    digests = []
    for body in ("g = 1", "g = 2", "g = 1"):
        (kernels / "bottom.py").write_text(body)
        caching.source_digest.cache_clear()
        digests.append(caching.source_digest(kernels / "top.py"))
    assert digests[0] == digests[2] != digests[1]
