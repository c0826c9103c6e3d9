from .automatic.pipeline import auto as auto
from .demonstration import demo as demo
from .diagnosis import doctor as doctor
from .studies.runner import study as study
