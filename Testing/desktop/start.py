"""Loads a scenario inside desktop Slicer, and exits if loading fails, because Slicer would otherwise stay open."""

import faulthandler
import os
import runpy
import sys
import traceback
from pathlib import Path

faulthandler.enable(sys.__stderr__)  # Print the Python stack if Slicer crashes.
sys.path.insert(0, str(Path(__file__).parent))
try:
    runpy.run_path(os.environ["EPICARDIAL_FAT_SCENARIO"])
except Exception:
    traceback.print_exc(file=sys.__stderr__)
    os._exit(1)
