# The two modules, their package, the library and the resources are installed side by side.
set(root "${CMAKE_CURRENT_SOURCE_DIR}/..")

file(GLOB_RECURSE module_scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS "EpicardialFatSlicer/*.py")
slicerMacroBuildScriptedModule(NAME EpicardialFat SCRIPTS EpicardialFat.py ${module_scripts})
slicerMacroBuildScriptedModule(NAME BodyFat SCRIPTS BodyFat.py)

file(GLOB_RECURSE library_scripts RELATIVE "${root}" CONFIGURE_DEPENDS "${root}/EpicardialFatLib/*.py")
file(GLOB_RECURSE resources RELATIVE "${root}" CONFIGURE_DEPENDS
  "${root}/Resources/Icons/*" "${root}/Resources/Models/*" "${root}/Resources/UI/*")
ctkMacroCompilePythonScript(
  TARGET_NAME EpicardialFatLib
  SCRIPTS "${library_scripts}"
  RESOURCES "${resources}"
  SOURCE_DIR "${root}"
  DESTINATION_DIR "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}"
  INSTALL_DIR "${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}"
  NO_INSTALL_SUBDIR
  )
