"""MVTec AD: test/KIND/ with ground_truth/KIND/, and clean images in test/good/ and train/good/."""

from pathlib import Path

from scratchforge.data.classes import normalize_class_name
from scratchforge.data.formats.base import LabelFormat, LabelSet
from scratchforge.data.formats.tree import FileTree
from scratchforge.data.images import list_images
from scratchforge.data.pairing import StemIndex
from scratchforge.data.types import DatasetItem

_CLEAN_KIND = "good"


def is_mvtec(directory: Path) -> bool:
    """Return whether `directory` is one category of MVTec AD, or has its layout."""
    return (directory / "ground_truth").is_dir() and any((directory / "test").glob("[!.]*/"))


def _find_files(tree: FileTree) -> list[Path]:
    return tree.files[:1] if is_mvtec(tree.root) and not (tree.root / "masks").is_dir() else []


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    """Read the items in test/.

    Images in train/good/ are excluded, because they are backgrounds of synthetic images and must not be scored.
    """
    items, item_classes = [], {}
    for directory in sorted((tree.root / "test").glob("[!.]*/")):
        defect_class = directory.name
        mask_directory = tree.root / "ground_truth" / defect_class
        masks = StemIndex.from_directory(mask_directory, errors)
        for image in list_images(directory):
            items.append(DatasetItem(image, masks.find_file(image.name), prefix=f"{defect_class}_"))
            if defect_class != _CLEAN_KIND:
                item_classes[image] = normalize_class_name(defect_class)
    return LabelSet(items, item_classes=item_classes)


FORMAT = LabelFormat(_find_files, _read_labels)
