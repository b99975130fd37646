# A project outside Sylvite, which takes it either as an installed package or from a git repository.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(SYLVITE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(sylvite GIT_REPOSITORY ${SYLVITE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(sylvite)
elseif(NOT TARGET sylvite::sylvite)
  find_package(sylvite 0.1 REQUIRED)
endif()

# Whatever the build type, optimizing these programs would only slow the test.
add_compile_options(-O0)

add_executable(use_compiler use_compiler.cpp)
target_link_libraries(use_compiler PRIVATE sylvite::sylvite)

add_executable(use_runtime use_runtime.c)
target_link_libraries(use_runtime PRIVATE sylvite::runtime)
add_dependencies(use_runtime sylvite::sim)

sylvite_add_generator(generators SOURCES generators.cpp)
sylvite_add_library(scale FROM generators PARAMS threads=64
  TARGETS host-cuda-cuda_capability_80 host-cuda-cuda_capability_90)
sylvite_add_library(differences FROM generators FEATURES cuda)
add_executable(use_libraries use_libraries.c)
target_link_libraries(use_libraries PRIVATE scale differences)

# The same program again, with no shared library of Sylvite's.
foreach(name IN ITEMS scale differences)
  sylvite_add_library(${name}_static FROM generators GENERATOR ${name} FUNCTION_NAME ${name} FILE_BASE_NAME ${name}
    OUTPUT_DIR static FEATURES cuda USE_RUNTIME sylvite::runtime_static)
endforeach()
add_executable(use_libraries_static use_libraries.c)
target_link_libraries(use_libraries_static PRIVATE scale_static differences_static)

add_subdirectory(halide)
# Offered the compiler too, a caller does not load it.
target_link_libraries(brighten_from_cpp PRIVATE sylvite::compat)
