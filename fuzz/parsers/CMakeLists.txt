find_package(GTest REQUIRED)
include_directories(${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/fuzz)
include_directories(SYSTEM ${SYLVITE_CUDA_INCLUDE_DIR})
set(source ${PROJECT_SOURCE_DIR}/src)

file(GLOB checks CONFIGURE_DEPENDS check_*.cpp)
sylvite_unite(checks fuzz)

# The simulator does not export its parser, against which the compiler's scan is checked.
set(ptx_parser ${source}/sim/ptx/lexer.cpp ${source}/sim/ptx/parser.cpp ${source}/sim/ptx/type.cpp)
sylvite_unite(ptx_parser src)
add_executable(sylvite_parser_test seeds_test.cpp ${checks} ${ptx_parser})
target_compile_options(sylvite_parser_test PRIVATE -O0)
target_link_libraries(sylvite_parser_test PRIVATE sylvite sylvite_sim GTest::gtest_main)
# It needs its seeds, so it stays out of bin and the bundle.
set_target_properties(sylvite_parser_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME sylvite_parser_test COMMAND sylvite_parser_test --gtest_brief=1
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# The fuzzer has instrumented copies of the parsers, and takes the rest of the compiler from the ordinary library.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  sylvite_glob(fuzzed ${source}/sim)
  file(GLOB generators CONFIGURE_DEPENDS ${source}/compile/aot/generator*.cpp)
  list(APPEND fuzzed ${generators} ${source}/lang/program/target.cpp)
  foreach(name IN ITEMS device_code linked_symbols aot/module_flags placement_files cache/entry cache/folder)
    list(APPEND fuzzed ${source}/compile/${name}.cpp)
  endforeach()
  sylvite_unite(fuzzed src)
  # Apart, since clang-tidy should see it and not the copies.
  add_library(fuzz_parsers_main OBJECT EXCLUDE_FROM_ALL fuzz_main.cpp)
  target_link_libraries(fuzz_parsers_main PRIVATE sylvite)
  add_executable(fuzz_parsers EXCLUDE_FROM_ALL ${checks} ${fuzzed})
  set(instruments -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzz_parsers PRIVATE ${instruments} -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(fuzz_parsers PRIVATE ${instruments})
  target_include_directories(fuzz_parsers SYSTEM PRIVATE ${SYLVITE_LLVM_INCLUDE_DIR})
  target_link_libraries(fuzz_parsers PRIVATE fuzz_parsers_main sylvite ${SYLVITE_LLVM_LIBRARIES})
  set_target_properties(fuzz_parsers PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} EXPORT_COMPILE_COMMANDS OFF)
endif()
