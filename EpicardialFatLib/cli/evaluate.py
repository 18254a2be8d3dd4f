"""The subcommand `epicardial-fat evaluate`."""

import sys
from argparse import Namespace

from tqdm import tqdm

from ..cases.segments import FAT, PERICARDIUM
from ..evaluation.report import write_evaluation
from ..evaluation.segmentation_sets import SegmentationSet, compare_sets
from ..evaluation.summary import collect_warnings
from ..images.sources import find_sources


def run_command(arguments: Namespace) -> bool:
    """Compare the segmentation sets in `arguments`, and return whether every case could be compared."""
    segment_name = {"fat": FAT.name, "pericardium": PERICARDIUM.name}.get(arguments.segment, arguments.segment)
    reference = SegmentationSet(
        arguments.reference, "reference", segment_name, arguments.reference_label, arguments.ignore
    )
    predictions = [
        SegmentationSet(directory, role, segment_name, arguments.predicted_label)
        for role, directory in (("predicted", arguments.predicted), ("other", arguments.compare))
        if directory
    ]
    case_iterator = compare_sets(predictions, reference, find_sources(arguments.scans))
    cases = list(tqdm(case_iterator, total=len(reference.paths), unit="case", leave=False, disable=None))
    for warning in collect_warnings(comparison for case in cases for comparison in case):
        print(warning, file=sys.stderr)
    first_comparisons = [case[0] for case in cases]
    other_comparisons = [comparison for case in cases for comparison in case[1:]]
    print(write_evaluation(arguments.out, first_comparisons, other_comparisons))
    print("See metrics.csv and report.html in the output directory.")
    return all(comparison.overlap for case in cases for comparison in case)
