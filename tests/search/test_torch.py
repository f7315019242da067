"""The GPU engine's blocks, tiles, bound and errors, on CPU tensors and on CUDA wherever there is one."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from search.reference import assert_same_bits
from search.samples import problem

from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearkin.errors import InputError, UnavailableError
from nearkin.search import planner

torch = pytest.importorskip("torch", reason="the torch engine needs PyTorch: pip install torch")

from nearkin.search import torch_engine  # noqa: E402
from nearkin.search.torch_engine import TorchEngine  # noqa: E402


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no NVIDIA GPU")
    return request.param


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(torch_engine, "_MOST_ROWS_PER_BLOCK", 2048)
    monkeypatch.setattr(torch_engine, "_CELLS_PER_TASK", 500)
    monkeypatch.setattr(torch_engine, "_SCORES_PER_TILE", {"cpu": 7 * 2048, "cuda": 7 * 2048})
    monkeypatch.setattr(TorchEngine, "least_queries", 8)


@pytest.fixture
def no_fallback(monkeypatch):
    """The CPU's engines would hide a screen that proves nothing."""
    build = TorchEngine.__init__

    def without(self, stock, device, _):
        build(self, stock, device, lambda count: pytest.fail(f"{count} queries fell back on the CPU"))

    monkeypatch.setattr(TorchEngine, "__init__", without)


@pytest.fixture
def list_lengths(monkeypatch):
    lengths, lowest = [], TorchEngine._lowest_scores

    def noting(self, queries, count, allowed):
        lengths.append(count)
        return lowest(self, queries, count, allowed)

    monkeypatch.setattr(TorchEngine, "_lowest_scores", noting)
    return lengths


def both(data, device="cpu", **options):
    return Index(data, engine="torch", device=device, threads=2, **options), Index(data, engine="plain", **options)


def engine_of(index):
    return index._segments[0].engine._chooser._engine


@pytest.mark.parametrize("staying", [0, 1, 3])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_blocks_and_tiles_kept_or_streamed(device, small_pieces, no_fallback, monkeypatch, metric, staying):
    room = iter(np.arange(staying, staying - 3, -1))
    monkeypatch.setattr(torch_engine, "spare_bytes", lambda _: next(room))
    data, queries, options = problem(metric, "gaussian", 4200, 11, 40)
    data[[5, 2048, 4199]] *= 1e6  # too long for float16
    index, plain = both(data, device, **options)
    for k, allowed in [(5, np.arange(4200) % 3 > 0), (5, None), (2, [0, 4199]), (150, None)]:
        assert_same_bits(index.search(queries, k, allowed=allowed), plain.search(queries, k, allowed=allowed))
    radii = plain.search(queries, 20)[0][:, -1]
    assert_same_bits(index.within(queries, radii), plain.within(queries, radii))
    assert [block.device.type for block in engine_of(index)._blocks] == [device] * staying + ["cpu"] * (3 - staying)


def test_fewer_allowed_rows_than_k_in_a_segment_need_one_pass(device, no_fallback, list_lengths):
    data, queries, _ = problem("euclidean", "gaussian", 2100, 8)
    (index, plain), allowed = both(data[:2000], device), np.arange(1998, 2100)
    index.add(data[2000:]), plain.add(data[2000:])
    assert_same_bits(index.search(queries, 5, allowed=allowed), plain.search(queries, 5, allowed=allowed))
    assert len(list_lengths) == 2


@pytest.mark.parametrize(("width", "count"), [(256, 1), (256, 300), (4096, 3), (4352, 17), (65536, 9)])
@pytest.mark.parametrize("levels", [3, 2000])
def test_folding_selects_the_lowest(device, width, count, levels):
    scores = np.random.default_rng(0).integers(levels, size=(5, width)).astype(np.float16)
    scores[0, :: width // 16] = -1  # all in one group
    scores[1, 2:] = np.inf
    lowest, places = (each.cpu().numpy() for each in torch_engine._lowest(torch.from_numpy(scores).to(device), count))
    np.testing.assert_array_equal(np.sort(lowest), np.sort(scores)[:, :count])
    np.testing.assert_array_equal(lowest, np.take_along_axis(scores, places, axis=1))
    assert (np.diff(np.sort(places)) > 0).all()


@pytest.mark.parametrize("columns", [1, 5, 128, 3000])
def test_a_score_never_overstates_a_distance(device, columns):
    """Every value rounds towards zero by nearly all that it can, and the lengths span float16's range."""
    random = np.random.default_rng(0)
    index, _ = both(random.normal(size=(9, columns)), device)
    index.search(np.zeros((1, columns)), 1)
    engine = engine_of(index)
    sizes = 2.0 ** np.floor(np.log2(100 / columns**0.5) - np.arange(36))[:, None] * np.ones(columns)
    points = np.float32(np.concatenate([sizes * (1 + 0.999 * 2.0**-11), -sizes, sizes * random.random(sizes.shape)]))
    vectors = torch.from_numpy(points).to(device) / engine._scale
    (rows, too_long), (queries, _) = engine._code(vectors, True), engine._code(vectors, False)
    with torch_engine._summing_in_float32(vectors.device):
        scores = (queries @ rows.T).cpu().double().numpy()
    squares = np.array([((points - point.astype(float)) ** 2).sum(axis=1) for point in points])
    assert not too_long.any() and np.isfinite(scores).all()
    assert (scores * (1 - 2.0**-10) - columns * 2.0**-29 - 2.0**-22 <= squares).all()


def crowd(size):
    """Among ordinary rows, this many that float16 cannot tell apart, and queries in their midst."""
    random = np.random.default_rng(0)
    data = random.normal(size=(6000, 8))
    data[:size] = 1 + 1e-5 * data[:size]
    return data, 1 + 1e-5 * random.normal(size=(6, 8))


def test_a_crowded_list_is_widened(device, no_fallback, list_lengths):
    data, queries = crowd(900)
    index, plain = both(data, device)
    assert_same_bits(index.search(queries, 4), plain.search(queries, 4))
    assert list_lengths[0] < 900 < list_lengths[-1]


def test_what_float16_cannot_settle_goes_to_the_cpu(device):
    data, queries = crowd(2800)
    queries[0] = 1e9
    index, plain = both(data, device)
    assert_same_bits(index.search(queries, 4), plain.search(queries, 4))


@pytest.mark.parametrize("mode", ["inference", "autocast", "stream"])
def test_the_callers_modes_do_not_matter(device, small_pieces, no_fallback, mode):
    data, queries, _ = problem("euclidean", "gaussian", 4200, 40, 60)
    index, plain = both(data, device)
    module = torch.get_device_module(device)
    modes = {
        "inference": torch.inference_mode(),
        "autocast": torch.autocast(device, torch.bfloat16),
        "stream": module.stream(module.Stream()),
    }
    with modes[mode]:
        assert_same_bits(index.search(queries, 5), plain.search(queries, 5))
    index.remove([3]), plain.remove([3])
    assert_same_bits(index.search(queries, 5), plain.search(queries, 5))


@pytest.mark.parametrize("lax", [True, False])
def test_the_callers_flags_are_off_only_during_the_product(monkeypatch, request, lax):
    flags, lowest, seen = torch.backends.cuda.matmul, torch_engine._lowest, []
    names = "allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation"
    for name in names:
        request.addfinalizer(partial(setattr, flags, name, getattr(flags, name)))
        setattr(flags, name, lax)

    def noting(*arguments):
        seen.extend(getattr(flags, name) for name in names)
        return lowest(*arguments)

    monkeypatch.setattr(torch_engine, "_lowest", noting)
    Index(np.eye(3), engine="torch").search(None, 1)
    assert set(seen) == {False} and [getattr(flags, name) for name in names] == [lax, lax]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_tensors_are_taken_as_arrays_are(device, dtype):
    tensor = torch.tensor(np.random.default_rng(0).normal(size=(6, 80)), dtype=dtype, device=device).requires_grad_().T
    array, labels = tensor.detach().cpu().double().numpy(), torch.arange(80, device=device) % 3
    index, plain = Index(tensor[:70], engine="torch", device=device), Index(array[:70], engine="plain")
    index.add(tensor[70:]), plain.add(array[70:])
    index.remove(labels[:2]), plain.remove([0, 1])
    classes = labels.cpu().numpy()
    assert_same_bits(index.search(tensor, 3, allowed=labels > 0), plain.search(array, 3, allowed=classes > 0))
    found = NearestNeighbors(engine="torch", device=device).fit(tensor).kneighbors(tensor)
    assert_same_bits(found, NearestNeighbors().fit(array).kneighbors(array))
    for kind, target, same in [
        (KNeighborsClassifier, labels, classes),
        (KNeighborsRegressor, tensor[:, 0], array[:, 0]),
    ]:
        model = kind(engine="torch", device=device).fit(tensor, target, sample_weight=tensor[:, 1].abs())
        expected = kind().fit(array, same, sample_weight=np.abs(array[:, 1]))
        np.testing.assert_allclose(model.predict(tensor), expected.predict(array), atol=1e-6)
        assert model.score(tensor, target) == pytest.approx(expected.score(array, same), abs=1e-5)


def test_a_sparse_tensor_is_refused():
    with pytest.raises(InputError, match="to_dense"):
        Index(torch.eye(3).to_sparse())


@pytest.mark.parametrize("step", ["_code_block", "_lowest_scores"])
def test_a_full_gpu_is_explained_and_the_index_survives(monkeypatch, step):
    def full(*_):
        raise torch.OutOfMemoryError

    index, plain = both(np.eye(4))
    with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="out of memory"):
        patch.setattr(TorchEngine, step, full)
        index.search(None, 1)
    assert_same_bits(index.search(None, 1), plain.search(None, 1))


@pytest.mark.parametrize(
    ("lacking", "metric", "error", "words"),
    [
        ("gpu", "euclidean", UnavailableError, "There is no GPU 'cuda'"),
        ("torch", "euclidean", UnavailableError, "needs PyTorch"),
        ("nothing", "manhattan", InputError, "does not support this metric"),
    ],
)
def test_clear_errors(monkeypatch, tmp_path, lacking, metric, error, words):
    from nearkin.cli import main

    monkeypatch.setattr(torch.cuda, "is_available", lambda: lacking != "gpu")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    if lacking == "torch":
        monkeypatch.setattr(planner, "find_spec", lambda _: None)
    data, path = np.eye(6), str(tmp_path / "rows.npy")
    np.save(path, data)
    Index(data, metric).save(tmp_path / "rows.nearkin")
    for attempt in (
        lambda: Index(data, metric, device="cuda"),
        lambda: Index.load(tmp_path / "rows.nearkin", device="cuda"),
        lambda: KNeighborsClassifier(metric=metric, device="cuda").fit(data, [0, 1] * 3),
    ):
        with pytest.raises(error, match=words):
            attempt()
    result = CliRunner().invoke(main, ["similar", path, "--queries", path, "--metric", metric, "--device", "cuda"])
    assert result.exit_code == 1 and words in result.stderr


def test_pytorch_is_imported_only_when_asked_for():
    script = """
import sys, nearkin, nearkin.cli
nearkin.Index([[0.0], [1.0]]).search(None, 1)
nearkin.KNeighborsClassifier(1).fit([[0.0], [1.0]], [0, 1]).predict([[0.2]])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
