"""These tests use a GPU if there is one, and then cover the replayed CUDA graph."""

import copy
from types import SimpleNamespace

import pytest
import torch
from torch.optim.swa_utils import AveragedModel

from scratchforge import InputError, RunError
from scratchforge.training.cuda_graph import TrainStep
from scratchforge.training.devices import select_device
from scratchforge.training.loop import TrainingLoop


@pytest.fixture
def network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 1)
    return torch.nn.Sequential(*layers).to(select_device("auto"))


def create_loop(network, directory, steps=8, minutes=None):
    return TrainingLoop(network, directory / "checkpoint", learning_rate=0.01, steps=steps, minutes=minutes, seed=0)


def run_loop(loop, sample_batch=lambda _: [torch.randn(16, 4)]):
    return loop.run("", sample_batch, lambda inputs: loop.network(inputs).square().sum())


def list_gradients_and_buffers(network):
    return [*(parameter.grad for parameter in network.parameters()), *network.buffers()]


def test_train_step_matches_eager_loss_gradients_and_buffers(network):
    reference_network = copy.deepcopy(network).cpu()
    train_step = TrainStep(network, lambda inputs: network(inputs).square().sum())
    for batch in torch.randn(8, 16, 4):
        reference_network.zero_grad()
        expected_loss = reference_network(batch).square().sum()
        expected_loss.backward()
        torch.nn.utils.clip_grad_norm_(reference_network.parameters(), 1.0)
        assert train_step([batch]).item() == pytest.approx(expected_loss.item(), rel=1e-4)
        actual, expected = list_gradients_and_buffers(network), list_gradients_and_buffers(reference_network)
        torch.testing.assert_close(actual, expected, check_device=False)


def test_train_step_noise_follows_torch_seed(network):
    train_step = TrainStep(network, lambda inputs: network(inputs + torch.randn_like(inputs)).square().sum())
    losses = []
    for seed in [0, 1] * 4:
        torch.manual_seed(seed)
        losses.append(train_step([torch.zeros(16, 4)]).item())
    assert losses == pytest.approx(losses[:2] * 4)
    assert losses[0] != losses[1]


def test_averaged_weights_match_averaged_model(network, tmp_path):
    def update_average(average, value, update_count):
        return average + (value - average) * 10 / (update_count + 10)

    loop = create_loop(network, tmp_path)
    reference_network = AveragedModel(network, avg_fn=update_average)
    for _ in run_loop(loop):
        reference_network.update_parameters(network)
    torch.testing.assert_close(list(loop.averaged_network.parameters()), list(reference_network.parameters()))


def test_resumed_run_matches_uninterrupted_run(network, tmp_path):
    uninterrupted_loop, interrupted_loop = (create_loop(copy.deepcopy(network), tmp_path) for _ in range(2))
    list(run_loop(uninterrupted_loop))
    for _ in run_loop(interrupted_loop):
        if interrupted_loop.step == 3:
            interrupted_loop.save()
            break
    resumed_loop = create_loop(network, tmp_path)
    assert len(list(run_loop(resumed_loop))) == 5
    torch.testing.assert_close(
        resumed_loop.averaged_network.state_dict(), uninterrupted_loop.averaged_network.state_dict()
    )


def test_corrupt_checkpoint_raises_input_error(network, tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"truncated")
    with pytest.raises(InputError, match="checkpoint: cannot be loaded"):
        create_loop(network, tmp_path)


@pytest.mark.parametrize("nan_step", [0, 5, 7])
def test_diverged_step_raises_and_is_not_saved(network, tmp_path, nan_step):
    loop = create_loop(network, tmp_path)

    def sample_batch(step):
        return [torch.randn(16, 4) * (torch.nan if step == nan_step else 1)]

    with pytest.raises(RunError, match=f"diverged at step {nan_step + 1};"):
        for _ in run_loop(loop, sample_batch):
            loop.save()
    resumed_loop = create_loop(network, tmp_path)
    assert resumed_loop.step == len(resumed_loop.log["loss"]) == nan_step


def test_first_step_does_not_count_against_time_budget(network, tmp_path, monkeypatch):
    durations_s = [1]
    monkeypatch.setattr("scratchforge.training.loop.time", SimpleNamespace(monotonic=lambda: sum(durations_s)))

    def sample_batch(step):
        durations_s.append(10 if step else 100)
        return [torch.randn(16, 4)]

    loop = create_loop(network, tmp_path, steps=None, minutes=1)
    assert len(list(run_loop(loop, sample_batch))) == 7
