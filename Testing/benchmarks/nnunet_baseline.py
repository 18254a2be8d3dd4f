"""The baseline of `speed.py`: nnU-Net v2's predictor with random weights, configured like TotalSegmentator at 1.5 mm.

Usage:
    PYTHON_WITH_NNUNETV2 Testing/benchmarks/nnunet_baseline.py SCAN OUTPUT_PREFIX
"""

import sys

import torch
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

ARCHITECTURE = {
    "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
    "arch_kwargs": {
        "n_stages": 6,
        "features_per_stage": [32, 64, 128, 256, 320, 320],
        "conv_op": "torch.nn.modules.conv.Conv3d",
        "kernel_sizes": [[3, 3, 3]] * 6,
        "strides": [[1, 1, 1]] + [[2, 2, 2]] * 5,
        "n_conv_per_stage": [2] * 6,
        "n_conv_per_stage_decoder": [2] * 5,
        "conv_bias": True,
        "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    },
    "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
}
CONFIGURATION = {
    "preprocessor_name": "DefaultPreprocessor",
    "patch_size": [128] * 3,
    "spacing": [1.5] * 3,
    "normalization_schemes": ["CTNormalization"],
    "use_mask_for_norm": [False],
    "architecture": ARCHITECTURE,
}
for array_type, interpolation_order in (("data", 3), ("seg", 1), ("probabilities", 1)):
    CONFIGURATION[f"resampling_fn_{array_type}"] = "resample_data_or_seg_to_shape"
    CONFIGURATION[f"resampling_fn_{array_type}_kwargs"] = {
        "is_seg": array_type == "seg",
        "order": interpolation_order,
        "order_z": 0,
        "force_separate_z": None,
    }
PLANS = {
    "image_reader_writer": "SimpleITKIO",
    "transpose_forward": [0, 1, 2],
    "transpose_backward": [0, 1, 2],
    "configurations": {"3d_fullres": CONFIGURATION},
    "foreground_intensity_properties_per_channel": {
        "0": {"mean": 0, "std": 300, "percentile_00_5": -1000, "percentile_99_5": 1000}
    },
}
DATASET = {"labels": {"background": 0, "pericardium": 1}, "channel_names": {"0": "CT"}, "file_ending": ".nii.gz"}

if __name__ == "__main__":
    plans = PlansManager(PLANS)
    network = get_network_from_plans(*ARCHITECTURE.values(), 1, 2, deep_supervision=False)
    predictor = nnUNetPredictor(
        use_mirroring=False, perform_everything_on_device=False, device=torch.device("cpu"), allow_tqdm=False
    )
    predictor.manual_initialization(
        network, plans, plans.get_configuration("3d_fullres"), [network.state_dict()], DATASET, "nnUNetTrainer", None
    )
    scan_path, output_prefix = sys.argv[1:]
    image, image_properties = SimpleITKIO().read_images([scan_path])
    predictor.predict_single_npy_array(image, image_properties, None, output_prefix)
