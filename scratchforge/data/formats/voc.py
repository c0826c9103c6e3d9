"""Pascal VOC segmentation: JPEGImages/, SegmentationClass/, and lists of stems in ImageSets/Segmentation/."""

from dataclasses import replace
from pathlib import Path

from scratchforge.data.formats import mask_images
from scratchforge.data.formats.base import LabelFormat, LabelSet
from scratchforge.data.formats.tree import FileTree, format_paths
from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.data.pairing import list_file_names, normalize_stem
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import read_text

_MASK_DIRECTORY_NAMES = ("SegmentationClassPNG", "SegmentationClass", "SegmentationObject")


def is_split_list(path: Path) -> bool:
    """Return whether `path` is a file such as ImageSets/Segmentation/val.txt."""
    return path.suffix.lower() == ".txt" and path.absolute().parent.parent.name == "ImageSets"


def _find_files(tree: FileTree) -> list[Path]:
    images = tree.list_files(*IMAGE_SUFFIXES)
    return next(filter(None, (tree.list_files_under(name, images) for name in _MASK_DIRECTORY_NAMES)), [])


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    mask_directory_name = files[0].relative_to(tree.root).parts[0]
    images = tree.list_files_under("JPEGImages", tree.all_images) or tree.all_images
    if split_list := _select_split_list(tree):
        images_by_stem = {_get_relative_stem(tree, image): image for image in images}
        lines = read_text(split_list).replace("\\", "/").splitlines()
        stems = sorted({normalize_stem(line.strip().strip('"')) for line in lines if line.strip()})
        errors += [
            f"{split_list}: lists {stem}, which is not in JPEGImages/" for stem in stems if stem not in images_by_stem
        ]
        images = [images_by_stem[stem] for stem in stems if stem in images_by_stem]
    mask_by_stem = {_get_relative_stem(tree, mask): mask for mask in files}
    mask_by_image = {
        image: mask_by_stem[stem] for image in images if (stem := _get_relative_stem(tree, image)) in mask_by_stem
    }
    labels = mask_images.create_label_set(tree, images, mask_by_image, files, errors)
    # Instance ids are not the ids of the class list.
    return replace(labels, mask_class_names=None) if mask_directory_name == "SegmentationObject" else labels


def _get_relative_stem(tree: FileTree, file: Path) -> str:
    return normalize_stem("/".join([*file.relative_to(tree.root).parts[1:-1], file.stem]))


def _select_split_list(tree: FileTree) -> Path | None:
    if is_split_list(tree.source):
        return tree.source
    if tree.merges_splits:
        return None
    directory = tree.root / "ImageSets" / "Segmentation"
    split_lists = [directory / name for name in list_file_names(directory, (".txt",))]
    split_lists = [path for path in split_lists if read_text(path).strip()]
    if len(split_lists) > 1:
        raise InputError(f"{tree.source}: has several splits; name one of {format_paths(split_lists)}")
    return split_lists[0] if split_lists else None


FORMAT = LabelFormat(_find_files, _read_labels)
