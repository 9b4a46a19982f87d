"""The copies of a layer in two processes, which talk through gloo."""

import pytest
import torch
from torch import distributed as dist
from torch import nn
from torch.testing import assert_close

from hpca_mode import HebbianConv2d, HebbianLinear
from tests.helpers.rule_training import LINEAR_LAYER_RULES
from tests.helpers.samples import randn

pytestmark = pytest.mark.slow

BATCH_SIZE = 6
#: For each step, the number of the batch's images that the first process gets.
FIRST_SHARES = (3, 1, 6, 0)


class Network(nn.Module):
    def __init__(self, rule, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.lower = HebbianConv2d(2, 4, 3, groups=2, bias=True, rule=rule, step="plain", rate=1e-3, classes=3)
        self.upper = HebbianLinear(6, 5, rule=rule, classes=3)
        self.head = nn.Linear(5, 1)
        self.double()

    def forward(self, first, labels, second):
        hidden = self.lower(first, labels, second).flatten(2)
        return self.head(self.upper(hidden, labels, hidden.flip(1)))


def train(network, select):
    for step, share in enumerate(FIRST_SHARES):
        rows = select(share)
        first, second = randn(2, BATCH_SIZE, 2, 4, 5, seed=step)
        labels = torch.arange(BATCH_SIZE) % 3
        network(first[rows], labels[rows], second[rows]).sum().backward()


def noisy_rule(patches, activity, weight):
    return torch.randn_like(weight)


def run_process(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=(folder / "rendezvous").as_uri(), rank=rank, world_size=2)

    def select(share):
        return slice(share) if rank == 0 else slice(share, None)

    states = {}
    for rule in LINEAR_LAYER_RULES:
        network = Network(rule, seed=rank)
        train(nn.parallel.DistributedDataParallel(network), select)
        states[rule] = network.state_dict()
    for name, rule in {"unwrapped": "hpca", "noisy": noisy_rule, "separate": "hpca"}.items():
        network = Network(rule, seed=rank)
        network.lower.synchronized = name != "separate"
        train(network, select)
        states[name] = network.lower.state_dict()
    torch.save(states, folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """The trained states of the first and of the second process."""
    folder = tmp_path_factory.mktemp("processes")
    torch.multiprocessing.spawn(run_process, (folder,), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def train_alone(rule):
    network = Network(rule, seed=0)
    train(network, lambda share: slice(None))
    return network


@pytest.mark.parametrize("rule", LINEAR_LAYER_RULES)
def test_the_copies_stay_equal_and_match_one_process_on_the_whole_batch(states, rule):
    assert_close(states[0][rule], states[1][rule], rtol=0, atol=0)
    assert_close(states[0][rule], train_alone(rule).state_dict())
    assert states[0][rule]["lower.steps"] == len(FIRST_SHARES)


def test_copies_that_nothing_wraps_start_from_the_first_ones_weights(states):
    assert_close(states[1]["unwrapped"], train_alone("hpca").lower.state_dict())


def test_the_copies_stay_equal_under_a_rule_that_draws_from_the_global_generator(states):
    assert_close(states[0]["noisy"], states[1]["noisy"], rtol=0, atol=0)


def test_a_layer_that_is_not_synchronized_learns_alone(states):
    assert not torch.allclose(states[0]["separate"]["weight"], states[1]["separate"]["weight"])
    assert states[0]["separate"]["steps"] == len(FIRST_SHARES) - 1
