import hashlib
import http.server
import io
import pickle
import socket
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from jaxcorr.io import WeightFile, read_weights, write_weights
from jaxcorr.io.downloads import download

FIXTURES = Path(__file__).parent / "fixtures"  # Written by PyTorch; see experiments/parity/record.py.
both_kinds = pytest.mark.parametrize("kind", ["zip", "legacy"])


def with_pickle(kind, edit):
    """The fixture, with its main pickle changed."""
    data = (FIXTURES / f"{kind}.pt").read_bytes()
    if kind == "legacy":
        file = io.BytesIO(data)
        for _ in range(3):
            pickle.load(file)
        return data[: file.tell()] + edit(file.read())
    source, result = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, edit(source.read(name)) if name.endswith("data.pkl") else source.read(name))
    return result.getvalue()


@both_kinds
def test_reads_what_pytorch_saved(kind):
    arrays, base = read_weights(FIXTURES / f"{kind}.pt").arrays, np.arange(24).reshape(2, 3, 4)
    expected = {"whole": base, "view": base[1:, ::2].swapaxes(1, 2), "half": base, "bfloat": base, "count": 7}
    assert arrays.pop("extra_params.listed").tolist() == [0.25, 0.5]
    assert arrays.pop("extra_params.tensor").tolist() == [4, 5, 6, 7]
    assert arrays.pop("empty").shape == (0, 3)
    np.testing.assert_equal({key: array.astype(int) for key, array in arrays.items()}, expected)
    assert [array.dtype.name for array in arrays.values()] == ["float32", "float32", "float16", "bfloat16", "int64"]


def test_reads_every_published_sample(samples):
    counts = {"raft-small.pth": 990_162, "mvsnet.ckpt": 338_129, "patchmatchnet.ckpt": 222_632, "rmvsnet.pth": 799_365}
    for name, count in counts.items():
        arrays = read_weights(samples.parent / "weights" / name).arrays
        assert sum(a.size for key, a in arrays.items() if "running" not in key and "num_batches" not in key) == count


@both_kinds
def test_a_function_in_a_checkpoint_is_refused_and_not_run(kind, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "w.pth").write_bytes(with_pickle(kind, lambda _: pickle.dumps(Touch(), 2) + pickle.dumps([], 2)))
    with pytest.raises(ValueError, match=r"w\.pth holds _?io\.open, which is not a plain tensor"):
        read_weights(tmp_path / "w.pth")
    assert not (tmp_path / "touched").exists()


@both_kinds
@pytest.mark.parametrize(
    ("old", "new"),
    [(b"K\x02K\x03K\x04\x87", b"K\x09K\x03K\x04\x87"), (b"}q\x00", b"}r\xff\xff\xff\xff")],
    ids=["a tensor past its storage", "a huge index"],
)
def test_claims_beyond_the_file_are_refused(kind, old, new, tmp_path):
    (tmp_path / "w.pth").write_bytes(with_pickle(kind, lambda data: data.replace(old, new, 1)))
    with pytest.raises(ValueError, match="damaged"):
        read_weights(tmp_path / "w.pth")


@pytest.mark.parametrize("kind", ["zip", "legacy", "ours"])
@given(share=st.floats(0, 0.999))
def test_a_cut_off_file_is_named(kind, share, tmp_path):
    write_weights(tmp_path / "ours.safetensors", WeightFile({"a": np.ones(99)}, "raft"))
    data = (tmp_path / "ours.safetensors" if kind == "ours" else FIXTURES / f"{kind}.pt").read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match=r"cut is (cut off|empty)"):
        read_weights(tmp_path / "cut")


@pytest.mark.parametrize("content", [b"<html>Not found</html>", pickle.dumps({"a": 1}), b"PK\x03\x04" + bytes(99)])
def test_a_foreign_file_is_named(content, tmp_path):
    (tmp_path / "w.pth").write_bytes(content)
    with pytest.raises(ValueError, match=r"w\.pth is .*PyTorch checkpoint"):
        read_weights(tmp_path / "w.pth")


def test_the_prefixes_of_wrappers_are_removed(tmp_path):
    safetensors.numpy.save_file({"model.module.net.bias": np.ones(1)}, tmp_path / "w")
    assert list(read_weights(tmp_path / "w").arrays) == ["net.bias"]


def test_format_1_stays_as_it_is_and_later_ones_are_refused(tmp_path):
    array, path = np.arange(6, dtype=np.float32).reshape(2, 3).T, tmp_path / "w.safetensors"
    metadata = {"jaxcorr_format": "1", "method": "pwcnet", "settings": '{"context": false}'}
    write_weights(path, WeightFile({"params/a/kernel": array}, "pwcnet", {"context": False}))
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == metadata
    np.testing.assert_equal(tuple(read_weights(path)), ({"params/a/kernel": array}, "pwcnet", {"context": False}))
    safetensors.numpy.save_file({}, path, metadata | {"jaxcorr_format": "2"})
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        read_weights(path)


CONTENT = bytes(range(256)) * 999
HASH = hashlib.sha256(CONTENT).hexdigest()[:8]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "jaxcorr/weights"


@pytest.fixture
def server():
    """The address of a server on loopback, and the paths that it was asked for."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(CONTENT[: 999 if "cut" in self.path else None])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}", requests
        running.shutdown()


@pytest.mark.parametrize("terminal", [False, True])
def test_a_file_is_downloaded_once_with_a_bar_on_a_terminal(cache, server, terminal, monkeypatch):
    address, requests = server
    monkeypatch.setattr("sys.stderr", screen := type("Screen", (io.StringIO,), {"isatty": lambda _: terminal})())
    assert download(f"{address}/w.pth", HASH) == download(f"{address}/w.pth", HASH) == cache / "w.pth"
    assert (cache / "w.pth").read_bytes() == CONTENT
    assert requests == ["/w.pth"]
    assert ("w.pth" in screen.getvalue()) == terminal


@pytest.mark.parametrize(
    ("name", "sha256", "message"),
    [
        ("w.pth", "00000000", "must start with 00000000"),
        ("cut.pth", HASH, "save it as"),
        ("absent.pth", HASH, "HTTP 404"),
    ],
)
def test_a_failed_download_leaves_nothing(cache, server, name, sha256, message):
    with pytest.raises((ValueError, OSError), match=message):
        download(f"{server[0]}/{name}", sha256)
    assert list(cache.iterdir()) == []


def test_offline_it_says_where_to_put_the_file_and_checks_what_is_put_there(cache):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/w.pth"
        with pytest.raises(OSError, match="Cannot download") as error:
            download(url, HASH)
        assert url in str(error.value)
        assert str(cache / "w.pth") in str(error.value)
        (cache / "w.pth").write_bytes(b"other")
        with pytest.raises(ValueError, match="not the published file"):
            download(url, HASH)
        assert (cache / "w.pth").read_bytes() == b"other"
        (cache / "w.pth").write_bytes(CONTENT)
        assert download(url, HASH) == cache / "w.pth"
