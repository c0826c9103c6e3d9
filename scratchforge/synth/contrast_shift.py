"""The additive shift that gives each scratch of an image its requested contrast."""

from dataclasses import dataclass, replace

import numpy as np

from scratchforge.data.images import to_greyscale
from scratchforge.measure import ContrastProbe
from scratchforge.measure.regions import Window

# A contrast is within tolerance if its error is at most the larger of these.
_ABSOLUTE_TOLERANCE = 0.5
_RELATIVE_TOLERANCE = 0.05
_RIDGE_PENALTY = 0.02  # The contrasts of overlapping scratches are not independent, so the system can be singular.
_CORRECTION_ITERATIONS = 3  # Clipping at 0 and 255 makes the response nonlinear.


@dataclass(frozen=True)
class ContrastShift:
    """The N scratches to insert into one image.

    Attributes:
        depths: N×H×W float32 depth profiles.
        probes: The pixels at which each scratch's contrast is measured.
        contrasts: N requested contrasts, in 8-bit intensity units.
        tint: Each channel's change per unit of greyscale change.
    """

    depths: np.ndarray
    probes: list[ContrastProbe]
    contrasts: np.ndarray
    tint: np.ndarray

    def compute_contrast_error(self, image: np.ndarray) -> np.ndarray:
        """Return each scratch's requested contrast minus its contrast in the clipped H×W×C `image`."""
        grey_image = to_greyscale(np.clip(image, 0, 255))
        measured_contrasts = [probe.measure_contrast(grey_image).intensity_difference for probe in self.probes]
        return self.contrasts - np.array(measured_contrasts)

    def is_within_tolerance(self, image: np.ndarray) -> bool:
        """Return whether every scratch has its requested contrast in the H×W×C `image`."""
        tolerances = np.maximum(_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE * np.abs(self.contrasts))
        return bool((np.abs(self.compute_contrast_error(image)) <= tolerances).all())

    def compute_correction(self, image: np.ndarray) -> np.ndarray:
        """Solve for the weighted sum of `depths` that removes the contrast error.

        Args:
            image: H×W×C float intensities.

        Returns:
            The H×W×C float32 array to add to `image`.
        """
        # response[i, j] is the contrast that a unit of scratch j adds at the probe of scratch i.
        response = np.array(
            [[probe.measure_contrast(depth).intensity_difference for depth in self.depths] for probe in self.probes]
        )
        normal_matrix = response.T @ response + _RIDGE_PENALTY * np.eye(len(response))
        pseudo_inverse = np.linalg.solve(normal_matrix, response.T)
        correction = np.zeros(image.shape, np.float32)
        for _ in range(_CORRECTION_ITERATIONS):
            amplitudes = np.clip(pseudo_inverse @ self.compute_contrast_error(image + correction), -255, 255)
            grey_correction = np.tensordot(amplitudes.astype(np.float32), self.depths, axes=1)
            correction += grey_correction[..., None] * self.tint
        return correction

    def crop(self, window: Window) -> "ContrastShift":
        """Return the shift in the coordinates of `window`, which must contain every probe."""
        rows, columns = window
        probes = [probe.shift_origin(rows.start, columns.start) for probe in self.probes]
        return replace(self, depths=self.depths[:, rows, columns], probes=probes)
