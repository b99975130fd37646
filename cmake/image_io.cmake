# PNG and JPEG files, in a library of their own so that nothing else needs libpng or libjpeg. The apps need it;
# otherwise it is left out where those two are missing.
if(SYLVITE_BUILD_APPS)
  set(image_libraries_needed REQUIRED)
endif()
find_package(PNG ${image_libraries_needed})
find_package(JPEG ${image_libraries_needed})
if(NOT PNG_FOUND OR NOT JPEG_FOUND)
  message(STATUS "Without libpng and libjpeg there is no sylvite::image_io")
  return()
endif()

sylvite_glob(image_io_sources src/image_io)
sylvite_shared_library(sylvite_image_io ${image_io_sources})
add_library(sylvite::image_io ALIAS sylvite_image_io)
target_link_libraries(sylvite_image_io PUBLIC sylvite_runtime PRIVATE PNG::PNG JPEG::JPEG)
target_link_libraries(sylvite_compat INTERFACE sylvite_image_io)
