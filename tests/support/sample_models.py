"""Locates the sample model files of each format, and provides input that matches their schema."""

from pathlib import Path

import numpy as np

from support.models import make_schema_frame

# Each file was written by the release that introduced its format. Never regenerate them.
SAMPLE_DIRECTORY = Path(__file__).parents[1] / "models"
SAMPLE_FRAME = make_schema_frame(12).assign(declared=np.arange(12) % 4 * 5.0)
