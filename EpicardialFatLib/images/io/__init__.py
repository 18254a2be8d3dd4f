"""Reading and writing volume and segmentation files, and the archives, paths and caches involved."""
