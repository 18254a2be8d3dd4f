cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(EpicardialFat)

set(EXTENSION_HOMEPAGE "https://github.com/EpicardialFat/SlicerEpicardialFat#readme")
set(EXTENSION_CATEGORY "Quantification")
set(EXTENSION_CONTRIBUTORS "The EpicardialFat developers")
set(EXTENSION_DESCRIPTION "Measures the fat around the heart on CT, with an outline that the reader can correct; also belly fat on CT and brown fat on PET/CT. Research software.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/EpicardialFat/SlicerEpicardialFat/main/Resources/Icons/EpicardialFat.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/EpicardialFat/SlicerEpicardialFat/main/docs/images/spline.png https://raw.githubusercontent.com/EpicardialFat/SlicerEpicardialFat/main/docs/images/ventricles.png https://raw.githubusercontent.com/EpicardialFat/SlicerEpicardialFat/main/docs/images/abdomen.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(EpicardialFat)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
