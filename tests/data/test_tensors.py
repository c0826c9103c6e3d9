import torch
from torchvision.transforms import v2

from scratchforge.data.tensors import ScratchDataset


def test_transforms_apply_to_images_and_masks_identically(photos):
    torch.manual_seed(0)
    dataset = ScratchDataset(photos, v2.Compose([v2.RandomCrop(80), v2.RandomVerticalFlip(1)]), channels=3)
    batch = next(iter(torch.utils.data.DataLoader(dataset, batch_size=4)))
    assert (len(dataset), batch["image"].shape, batch["ignore"].sum()) == (10, (4, 3, 80, 80), 0)
    assert torch.equal(batch["image"][:, 0] > 140 / 255, batch["mask"] == 1)
