cmake_minimum_required(VERSION 3.20...3.28)

project(USDx)

set(EXTENSION_CONTRIBUTORS "USDx contributors")
set(EXTENSION_DESCRIPTION "Ultrasound diagnostics research: the left ventricle and its ejection fraction from echo, \
the prostate's contour and PSA density from TRUS, and a live map of suspicious tissue from raw RF. Not a medical device.")
# The publisher fills in these three, and scm_url in USDx.json: see docs/checklist.md.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Ships the current folder. Slicer installs only the files that it is told of, and a hand-kept list would fall behind.
# Further arguments go to slicerMacroBuildScriptedModule.
function(usdx_ship_folder)
  get_filename_component(name "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.py)
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
  list(FILTER resources EXCLUDE REGEX "\\.py$|__pycache__|CMakeLists\\.txt$")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources} ${ARGN})
endfunction()

add_subdirectory(usdx_logic)
add_subdirectory(usdx_slicer)
add_subdirectory(LVLevelSet)
add_subdirectory(ProstateCAD)
add_subdirectory(TrackingSegmentation)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
