import cv2
import numpy as np
import pytest

from scratchforge import InputError


@pytest.mark.parametrize(("contrast", "colour"), [(50, False), (-40, True)])
def test_masks_cover_transplanted_scratches(make_photos, grey_backgrounds, create_generator, contrast, colour):
    donors = make_photos(3, contrast=contrast, colour=colour, seed=5)
    generator = create_generator(
        method="transplant", donors=donors, backgrounds=grey_backgrounds, size="96x64", varied_share=0.5
    )
    samples = [generator.generate(index).labelled for index in range(12)]
    relative_contrasts = [(image[mask].mean() - np.median(image[~mask])) / contrast for image, mask, _ in samples]
    assert min(relative_contrasts) > 0.15
    assert 0.4 < np.median(relative_contrasts) < 1.2
    assert len({sample.mask.tobytes() for sample in samples}) == 12


def test_donors_without_scratches_are_rejected(make_photos, grey_backgrounds, create_generator):
    with pytest.raises(InputError, match="none to transplant"):
        create_generator(method="transplant", donors=make_photos(1, contrast=0), backgrounds=grey_backgrounds)


@pytest.mark.parametrize(("class_value", "expected_sign"), [("1", 1), ("2", -1)])
def test_classes_select_donor_scratches(grey_backgrounds, create_generator, tmp_path, class_value, expected_sign):
    class_mask = np.zeros((96, 96), np.uint8)
    class_mask[20:25] = 1
    class_mask[70:75] = 2
    intensity_by_class = np.array([110, 170, 50], np.uint8)
    for name, pixels in (("images", intensity_by_class[class_mask]), ("masks", class_mask)):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "0.png"), pixels)
    options = {"method": "transplant", "donors": tmp_path, "backgrounds": grey_backgrounds}
    image, mask, _ = create_generator(classes=[class_value], **options).generate(0).labelled
    assert expected_sign * (image[mask].mean() - 110) > 15
