from .calibration.pipeline import CalibrationResult as CalibrationResult
from .calibration.pipeline import calibrate as calibrate
from .gallery import GalleryResult as GalleryResult
from .gallery import view as view
from .grading import Grades as Grades
from .grading import grade as grade
from .scores import Scores as Scores
from .scoring import evaluate as evaluate
