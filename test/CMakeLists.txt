find_package(GTest REQUIRED)

# Tests spend their time in the libraries, so optimizing them would only slow the build.
add_compile_options(-O0)
include_directories(${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${SYLVITE_CUDA_INCLUDE_DIR})

# CTest runs a binary in a few shards, not a process a test: starting a GPU context takes longer than most tests.
function(sylvite_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" SHARDS "FOLDERS;LIBRARIES")
  sylvite_glob(${name}_sources ${arg_FOLDERS})
  add_executable(${name} ${${name}_sources})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(${name} sylvite_sim)
  math(EXPR last_shard "${arg_SHARDS} - 1")
  foreach(shard RANGE ${last_shard})
    add_test(NAME ${name}.${shard} COMMAND ${name} --gtest_filter=-Hardware* --gtest_brief=1)
    set_tests_properties(${name}.${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=${shard}" TIMEOUT 900)
  endforeach()
endfunction()

file(GLOB compiler_folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM compiler_folders CMakeLists.txt package runtime sim support)

sylvite_test_program(sylvite_runtime_test FOLDERS runtime LIBRARIES sylvite_runtime GTest::gtest_main SHARDS 1)
sylvite_test_program(sylvite_sim_test FOLDERS sim LIBRARIES sylvite_sim GTest::gtest_main SHARDS 1)
sylvite_test_program(sylvite_test FOLDERS ir ${compiler_folders} LIBRARIES sylvite GTest::gtest_main SHARDS 4)
