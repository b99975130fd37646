add_halide_generator(brighten.generator SOURCES brighten_generator.cpp LINK_LIBRARIES Halide::Tools)
add_halide_library(brighten FROM brighten.generator STMT brighten_stmt)
add_halide_library(brighten_gpu FROM brighten.generator GENERATOR brighten USE_RUNTIME brighten.runtime
  PARAMS tile=4 border=black FEATURES cuda cuda_capability_80 user_context)

add_executable(brighten_from_cpp brighten_caller.cpp ${brighten_stmt})
target_link_libraries(brighten_from_cpp PRIVATE brighten brighten_gpu Halide::Tools)

add_executable(brighten_from_c brighten_caller.c)
target_link_libraries(brighten_from_c PRIVATE brighten_gpu)
