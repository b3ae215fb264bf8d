usdx_ship_folder(WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT TrackingSegmentation.py)
endif()
