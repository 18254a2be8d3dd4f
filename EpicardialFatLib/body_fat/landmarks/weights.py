"""Lookup of the pretrained ResNet-18 weights, which are downloaded only with the user's consent."""

from importlib.util import find_spec
from pathlib import Path

from ...errors import InputError
from ...images.io.hashing import compute_checksum

REPOSITORY = "timm/resnet18.a1_in1k"
WEIGHTS_FILE = "model.safetensors"
SIZE_MB = 47
REQUIRED_PACKAGES = ("huggingface_hub", "onnx", "safetensors")
# The checksum of the weights with which the exemplars' features were computed.
_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def find_weights(directory: Path | None = None, download: bool = False) -> Path | None:
    """Return the path of the weights in `directory`, or in the Hugging Face cache if `directory` is None.

    Weights that are not cached are downloaded if `download` is true; otherwise the result is None. Raises `InputError`
    if the file is missing from `directory`, has the wrong checksum or cannot be downloaded.
    """
    if not all(map(find_spec, REQUIRED_PACKAGES)):
        if directory or download:
            raise InputError('The pretrained network needs the "regions" extra of EpicardialFat.')
        return None
    path = directory.absolute() / WEIGHTS_FILE if directory else _fetch_hub_weights(download)
    if path and not (path.is_file() and compute_checksum(path) == _SHA256):
        raise InputError(f"The weights directory does not contain the {WEIGHTS_FILE} of {REPOSITORY}.")
    return path


def _fetch_hub_weights(download: bool) -> Path | None:
    import huggingface_hub

    if isinstance(cached_path := huggingface_hub.try_to_load_from_cache(REPOSITORY, WEIGHTS_FILE), str):
        return Path(cached_path)
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, WEIGHTS_FILE)) if download else None
    except Exception as error:  # The errors of huggingface_hub and its HTTP client have no other common base.
        raise InputError(
            f"{REPOSITORY} could not be downloaded. Copy its {WEIGHTS_FILE} to a local directory and specify that."
        ) from error
