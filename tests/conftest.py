"""Tests run with one BLAS thread, as scans do, so that parallel test workers do not fight for cores."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
