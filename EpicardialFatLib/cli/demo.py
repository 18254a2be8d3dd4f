"""The subcommand `epicardial-fat demo`."""

from argparse import Namespace

from ..batch.job import Job, run_job
from ..batch.planning import plan_single_case
from ..cases.measure import Options
from ..cases.store import EpicardialStore
from ..cases.task import EpicardialTask
from ..images.io.volume_file import write_volume
from ..images.sources import find_sources
from ..phantom import PHANTOM_FAT_ML, create_thorax_phantom
from ..results.atomic import replace_atomically
from ..results.store import PREVIEW_FILE

CASE_ID = "synthetic-phantom"


def run_command(arguments: Namespace) -> bool:
    """Measure a synthetic phantom into the output directory in `arguments`, and return whether that succeeded."""
    store = EpicardialStore(arguments.out)
    store.prepare_directory()
    scan_path = store.path / f"{CASE_ID}.nrrd"
    with replace_atomically(scan_path) as temporary_path:
        write_volume(temporary_path, create_thorax_phantom().scan.stored_volume)
    # The known volume is that of the whole pericardium, so no superior limit is applied.
    planned_case = plan_single_case(find_sources([scan_path])[0], store)
    record = run_job(Job(planned_case, store.path, EpicardialTask(Options(upper_limit=False)))).record
    store.rebuild_tables()
    print("A synthetic chest phantom, measured with the shipped model. This tests the installation, not the accuracy.")
    print(f"  Known fat volume:    {PHANTOM_FAT_ML:.1f} mL")
    if record.measurements:
        print(f"  Measured fat volume: {record.primary_volume_ml:.1f} mL")
        print(f"  Preview: {arguments.out / record.case_id / PREVIEW_FILE}")
    print(" ".join([f"  Status: {record.status}.", *record.status_messages]))
    return record.measurements is not None
