"""Networks, and the H-score that they are trained on."""

import numpy as np
import pytest

import modalprob as mp
from tests.methods.vectors.samples import DIGITS, OUTLINE, PIXELS, correlations, noise, squared_pair
from tests.support import assert_close

torch = pytest.importorskip("torch")
nn = torch.nn
X, Y = squared_pair(1000)


@pytest.fixture(autouse=True)
def _seed_the_modules():
    """A module that a test builds takes its first weights from PyTorch's global generator."""
    torch.manual_seed(0)


def table_features(table):
    """Return every cell's codes as tensors, and its count."""
    rows, columns = np.indices(table.shape).reshape(2, -1)
    return torch.tensor(rows), torch.tensor(columns), torch.tensor(table.values.ravel() * 1.0)


def test_the_h_score_of_the_modes_is_half_their_inertia(caith):
    modes, (rows, columns, counts) = mp.decompose(caith), table_features(caith)
    f, g = (torch.tensor((own * modes.sigma**0.5).values) for own in (modes.f, modes.g))
    halves = np.cumsum(modes.sigma.values**2) / 2
    assert_close(mp.neural.h_score(f[rows] + 7, g[columns], weights=counts), halves[-1])
    assert_close(mp.neural.h_score(f[rows], g[columns], weights=counts, nested=True), halves.mean())


def test_the_nested_score_is_the_mean_of_its_first_parts():
    f, g = torch.tensor(np.random.default_rng(0).normal(size=(2, 30, 4)))
    parts = [mp.neural.h_score(f[:, :k], g[:, :k]) for k in range(1, 5)]
    assert_close(mp.neural.h_score(f, g, nested=True), np.mean(parts))
    with pytest.raises(ValueError, match="one shape"):
        mp.neural.h_score(f, g[:, :2])


def test_training_on_the_nested_score_gives_the_modes_in_order(caith):
    modes, (rows, columns, counts) = mp.decompose(caith, n_modes=2), table_features(caith)
    rng = np.random.default_rng(0)
    f, g = (torch.tensor(rng.normal(0, 0.1, (n, 2)), requires_grad=True) for n in caith.shape)
    optimiser = torch.optim.SGD([f, g], lr=1, momentum=0.9)
    for _ in range(1000):
        optimiser.zero_grad()
        (-mp.neural.h_score(f[rows], g[columns], weights=counts, nested=True)).backward()
        optimiser.step()
    assert_close(abs(correlations(f.detach(), modes.f, modes.px)), 1, atol=1e-4)


@pytest.mark.parametrize("y_basis", ["network", "kernel", "linear"])
def test_a_network_finds_a_square_beside_any_basis(y_basis):
    state = torch.get_rng_state()
    modes = mp.decompose(X, Y, x_basis="network", y_basis=y_basis, n_modes=2)
    assert modes.held_out_correlation[0] > 0.88
    assert modes.relevance("x", mode=1).sel(feature="x0") > 0.9
    assert torch.equal(state, torch.get_rng_state())


def test_a_network_learns_what_the_controls_leave():
    x, y = X.assign(x1=X.x1 + 5 * (X.index % 2)), Y.assign(y1=Y.y1 + 5 * (X.index % 2))
    modes = mp.decompose(x, y, x_basis="network", given=X.index % 2 == 0, n_modes=1)
    assert modes.relevance("x").sel(feature="x0") > 0.8


def test_a_network_among_many_views():
    views = {"a": OUTLINE[::2], "b": PIXELS[::2], "digit": DIGITS.digit[::2]}
    modes = mp.decompose_many(views, bases={"b": "network"}, n_modes=2)
    assert "network" in repr(modes)
    assert (modes.held_out_correlation > 0.9).all()


def small_cnn(activation=nn.Tanh):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Conv2d(1, 16, 2), nn.BatchNorm2d(16), activation(), nn.Flatten()
        return nn.Sequential(*layers, nn.Dropout(0.05), nn.Linear(16, 5))


def test_your_own_module_is_copied_trained_saved_and_known_again(tmp_path):
    module, images = small_cnn(), X.to_numpy().reshape(-1, 1, 2, 2)
    modes = mp.decompose(images, Y.y0, x_basis=mp.bases.Network(module), n_modes=2)
    assert modes.held_out_correlation[0] > 0.85
    assert modes.relevance("x")[0, 0, 0] > 0.8
    assert torch.equal(module[0].weight, small_cnn()[0].weight)
    modes.save(path := tmp_path / "own.nc")
    for given in [small_cnn(nn.ReLU), module], [mp.bases.Network(module)]:
        assert_close(mp.load(path, bases=given).transform(x=images), modes.transform(x=images))
    with pytest.raises(TypeError, match="is the Sequential that was saved"):
        mp.load(path, bases=[small_cnn(nn.ReLU)])
    bare = mp.load(path)
    assert mp.rank_test(bare).identical(mp.rank_test(modes))
    with pytest.raises(ValueError, match=r"bases=\[module\]"):
        bare.transform(x=images)
    bare.save(path)
    assert_close(mp.load(path, bases=[module]).transform(x=images), modes.transform(x=images))


class Recorder(nn.Linear):
    seen = []  # noqa: RUF012 (its copies share it)

    def __init__(self):
        super().__init__(4, 3)

    def forward(self, inputs):
        self.seen.append(inputs.detach())
        return super().forward(inputs)


def test_your_own_module_gets_the_records_as_they_are_and_loads_by_its_class(tmp_path):
    x = X + 3
    modes = mp.decompose(x, X.x0 + Y.y1, x_basis=mp.bases.Network(Recorder()), n_modes=1)
    features = modes.transform(x=x[:5])
    assert_close(Recorder.seen[-1], x[:5], atol=1e-6)
    modes.save(path := tmp_path / "own.nc")
    assert_close(mp.load(path, bases=[Recorder]).transform(x=x[:5]), features)


def test_a_module_that_differs_only_for_large_inputs_is_not_taken_for_the_saved_one(tmp_path):
    def layers(activation):
        return nn.Sequential(nn.Linear(4, 32), activation(), nn.Linear(32, 4))

    network = mp.bases.Network(layers(nn.ReLU))
    mp.decompose(10 * X, Y.y0, x_basis=network, n_modes=1).save(path := tmp_path / "own.nc")
    with pytest.raises(TypeError, match="that was saved"):
        mp.load(path, bases=[layers(nn.ReLU6)])


def test_the_callers_settings_of_pytorch_and_tensors_are_no_obstacle():
    x = torch.tensor(X.to_numpy(), requires_grad=True)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            modes = mp.decompose(x, Y.y0, x_basis="network", given=Y.y1 > 0, n_modes=1)
    finally:
        torch.set_default_dtype(torch.float32)
    assert modes.relevance("x")[0] > 0.9


class Root(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs).sqrt()


@pytest.mark.parametrize(
    ("module", "x", "message"),
    [
        (Root(4, 8), X, "training loss is nan in epoch 1"),
        (nn.Linear(4, 8), X * 1e30, "training loss is .* scale any large"),
        (nn.Linear(5, 8), X, r"fails on a batch of the shape \(3, 4\)"),
        (nn.Sequential(nn.Linear(4, 1), nn.Flatten(0)), X, r"over \(record, output\)"),
        (nn.Linear(4, 1), X, "n_modes can be at most 1"),
    ],
)
def test_a_module_that_fails_is_named(module, x, message):
    with pytest.raises(ValueError, match=message):
        mp.decompose(x, Y, x_basis=mp.bases.Network(module), y_basis="linear", n_modes=2)


def test_training_that_is_cut_short_gets_a_warning():
    with pytest.warns(mp.ConvergenceWarning, match="still improving after 1 epoch"):
        mp.decompose(X, Y, x_basis=mp.bases.Network(max_epochs=1), y_basis="linear")


def test_a_network_finds_nothing_in_noise():
    modes = mp.decompose(*noise(1000, 0), x_basis="network", y_basis="network", n_modes=3)
    assert mp.rank_test(modes).n_significant == 0
