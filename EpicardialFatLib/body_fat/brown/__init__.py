"""Detection of brown fat, which has FDG uptake in PET and the attenuation of fat in CT."""
