"""The title, unit and description of each CSV column for epicardial fat."""

from ..results.columns import INDEX_UNIT

EPICARDIAL_COLUMNS = {
    "eat_volume_ml": ("Epicardial fat", "mL", "Fat inside the pericardium, between the limits, within the threshold."),
    "eat_index_ml_m2": ("Epicardial fat index", INDEX_UNIT, "Epicardial fat volume divided by body surface area."),
    "eat_mean_hu": ("Mean attenuation", "HU", "Mean attenuation of the epicardial fat."),
    "eat_sd_hu": ("SD of the attenuation", "HU", "Standard deviation of the epicardial fat's attenuation."),
    "pericardium_volume_ml": ("Intrapericardial volume", "mL", "Volume inside the pericardium, between the limits."),
    "eat_volume_standard_ml": ("Fat at the standard threshold", "mL", "From -190 to -30 HU, without the level set."),
    "eat_volume_automatic_ml": ("Fat before corrections", "mL", "Epicardial fat volume for the automatic contour."),
    "eat_volume_subvoxel_ml": ("Sub-voxel volume", "mL", "Level-set volume; empty unless the fat was refined."),
    "eat_ventricular_ml": ("Ventricular fat", "mL", "Fat apical to the atrioventricular plane; empty without planes."),
    "eat_left_ventricular_ml": ("Left-ventricular fat", "mL", "Ventricular fat left of the interventricular plane."),
    "eat_right_ventricular_ml": ("Right-ventricular fat", "mL", "Ventricular fat right of the interventricular plane."),
    "eat_ventricular_index_ml_m2": ("Ventricular index", INDEX_UNIT, "Ventricular fat divided by body surface area."),
    "eat_left_ventricular_index_ml_m2": (
        "Left-ventricular index",
        INDEX_UNIT,
        "Left-ventricular fat divided by body surface area.",
    ),
    "eat_right_ventricular_index_ml_m2": (
        "Right-ventricular index",
        INDEX_UNIT,
        "Right-ventricular fat divided by body surface area.",
    ),
    "eat_atrial_ml": ("Atrial fat", "mL", "Epicardial fat that is not ventricular; empty without planes."),
    "eat_thickness_mean_mm": ("Mean thickness", "mm", "Mean thickness of the fat under the pericardium."),
    "eat_thickness_max_mm": ("Maximum thickness", "mm", "Maximum thickness of the fat under the pericardium."),
    "paracardial_volume_ml": ("Paracardial fat", "mL", "Fat outside the pericardium and inside the chest wall."),
    "paracardial_index_ml_m2": ("Paracardial index", INDEX_UNIT, "Paracardial fat divided by body surface area."),
    "paracardial_mean_hu": ("Paracardial attenuation", "HU", "Mean attenuation of the paracardial fat."),
    "pericardial_fat_volume_ml": ("Pericardial fat", "mL", "Sum of the epicardial and paracardial fat volumes."),
    "pericardial_fat_index_ml_m2": (
        "Pericardial fat index",
        INDEX_UNIT,
        "Pericardial fat divided by body surface area.",
    ),
    "paracardial_flags": ("Paracardial flags", "", "cut_off_side if the field of view truncates the paracardial fat."),
}
