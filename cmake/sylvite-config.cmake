# Read by find_package(sylvite). Defines sylvite::sylvite, sylvite::runtime and sylvite::sim.
include("${CMAKE_CURRENT_LIST_DIR}/sylvite-targets.cmake")
