# Read by find_package(sylvite). Defines the targets sylvite::*, and the commands that build generators.
include("${CMAKE_CURRENT_LIST_DIR}/sylvite-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/sylvite-generators.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/sylvite-halide-targets.cmake")
