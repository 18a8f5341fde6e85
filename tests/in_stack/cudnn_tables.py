"""The worker's own idea of cuDNN's functions and constants, and the functions that the stack's cuDNN lacks."""

import json

from layerlab.worker import libraries
from layerlab.worker.backends.cudnn_api import CONSTANTS, SIGNATURES

missing = [name for name in SIGNATURES if not hasattr(libraries.cudnn(), name)]
print(json.dumps({"signatures": SIGNATURES, "constants": CONSTANTS, "missing": missing}))
