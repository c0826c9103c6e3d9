import pytest
import torch
from segmentation_models_pytorch import losses
from torchvision.ops import sigmoid_focal_loss

from scratchforge.segment.losses import LOSSES, parse_loss


def test_losses_match_other_libraries():
    torch.manual_seed(0)
    logits = torch.randn(2, 1, 64, 64)
    target = (torch.rand(2, 1, 64, 64) < 0.3).float()
    expected_by_formula = {
        "bce": torch.nn.functional.binary_cross_entropy_with_logits(logits, target),
        "dice": losses.DiceLoss("binary")(logits, target),
        "iou": losses.JaccardLoss("binary")(logits, target),
        "focal": sigmoid_focal_loss(logits, target, alpha=-1, reduction="mean"),
        "tversky": losses.TverskyLoss("binary", alpha=0.3, beta=0.7)(logits, target),
    }
    expected_by_formula["Tversky + 0.5*focal"] = expected_by_formula["tversky"] + 0.5 * expected_by_formula["focal"]
    for formula, expected in expected_by_formula.items():
        actual = parse_loss(formula)(logits, target, torch.ones_like(target))
        assert actual.item() == pytest.approx(expected.item(), abs=1e-3)


@pytest.mark.parametrize("name", LOSSES)
def test_ignored_pixels_have_zero_gradient(name):
    torch.manual_seed(0)
    logits = torch.randn(2, 8, 8, requires_grad=True)
    valid_mask = (torch.rand(2, 8, 8) < 0.5).float()
    target = (torch.rand(2, 8, 8) < 0.5).float()
    LOSSES[name](logits, target, valid_mask).backward()
    assert torch.equal(logits.grad != 0, valid_mask == 1)
