"""The Dice coefficient, for full arrays and for cropped masks."""


def compute_dice(first_mask, second_mask):
    """Return the Dice coefficient of the boolean arrays `first_mask` and `second_mask`."""
    return 2 * (first_mask & second_mask).sum() / (first_mask.sum() + second_mask.sum())


def compute_cropped_dice(first_mask, second_mask):
    """Return the Dice coefficient of `first_mask` and `second_mask`, two `CroppedMask` objects on one grid."""
    overlap_count = first_mask.count_voxels() - (first_mask - second_mask).count_voxels()
    return 2 * overlap_count / (first_mask.count_voxels() + second_mask.count_voxels())
