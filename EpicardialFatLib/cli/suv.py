"""The subcommand `epicardial-fat suv`."""

import sys
from argparse import Namespace

from ..body.size import BodySize
from ..body_fat.pet.pairing import find_pet_source
from ..body_fat.pet.suv import read_pet
from ..errors import InputError
from ..images.io.volume_file import write_volume
from ..results.atomic import replace_atomically


def run_command(arguments: Namespace) -> bool:
    """Convert the PET series in `arguments` to an SUV volume file, and return whether that succeeded."""
    if not arguments.out.name.endswith((".nii.gz", ".nii", ".nrrd", ".mha")):
        raise InputError("The output must end in .nii.gz, .nii, .nrrd or .mha.")
    if not arguments.pet.is_dir():
        raise InputError("The PET directory does not exist.")
    body_size = BodySize(arguments.height, arguments.weight)
    source = find_pet_source(arguments.pet, [arguments.series] if arguments.series else [])
    try:
        pet = read_pet(source, body_size, arguments.sex)
        suv = pet.to_lean_mass_suv() if arguments.lean else pet.suv
    except InputError as error:  # An invalid series is a failure, not a usage error.
        print(f"epicardial-fat: {error}", file=sys.stderr)
        return False
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(arguments.out) as temporary_path:
        write_volume(temporary_path, suv)
    print(f"SUV by {'lean body mass' if arguments.lean else 'body weight'}: maximum {suv.voxels.max():.2f}.")
    return True
