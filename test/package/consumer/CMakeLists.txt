# A project outside Sylvite, which takes it either as an installed package or from a git repository.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(SYLVITE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(sylvite GIT_REPOSITORY ${SYLVITE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(sylvite)
else()
  find_package(sylvite 0.1 REQUIRED)
endif()

add_executable(use_compiler use_compiler.cpp)
target_link_libraries(use_compiler PRIVATE sylvite::sylvite)

add_executable(use_runtime use_runtime.c)
target_link_libraries(use_runtime PRIVATE sylvite::runtime)
add_dependencies(use_runtime sylvite::sim)
