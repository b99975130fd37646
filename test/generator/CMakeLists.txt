# The generators go into a program that makes the libraries, and into the tests of its command line.
add_library(sylvite_test_generators OBJECT generators.cpp)
target_link_libraries(sylvite_test_generators PUBLIC sylvite)
sylvite_add_generator(test_generator SOURCES $<TARGET_OBJECTS:sylvite_test_generators>)
set_target_properties(test_generator PROPERTIES
  LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# `cmake` stands for this architecture with no optional instructions, so that the tests run on any machine.
sylvite_add_library(blur FROM test_generator TARGETS cmake-cuda)
sylvite_add_library(scalars FROM test_generator TARGETS cmake REGISTRATION scalars_registration)
sylvite_add_library(lookup FROM test_generator TARGETS cmake-cuda cmake FEATURES user_context)
sylvite_add_library(layers FROM test_generator TARGETS cmake
  PARAMS images.size=2 images.type=uint8 images.dim=1 extras=2 fold=max)
sylvite_add_library(generation FROM test_generator
  TARGETS cmake-cuda-cuda_capability_80 cmake cmake-cuda-cuda_capability_90)
sylvite_add_library(recent_generation FROM test_generator GENERATOR generation
  TARGETS cmake-cuda-cuda_capability_100 cmake-cuda-cuda_capability_120)
sylvite_add_library(tensor_product FROM test_generator
  TARGETS cmake-cuda-cuda_capability_80 cmake-cuda-cuda_capability_90)
sylvite_add_library(tables FROM test_generator TARGETS cmake-cuda PLACEMENT placement.txt LINK doubled.ptx COUNT_READS)
set_source_files_properties(tables_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "DOUBLED_PTX=\"${CMAKE_CURRENT_SOURCE_DIR}/doubled.ptx\"")

add_custom_command(OUTPUT layers.stub.h COMMAND test_generator -g layers -e cpp_stub -o . DEPENDS test_generator)

add_executable(sylvite_generator_test calling_test.cpp command_test.cpp outputs_test.cpp tables_test.cpp
  ${scalars_registration} layers.stub.h)
target_link_libraries(sylvite_generator_test PRIVATE blur scalars lookup layers generation recent_generation tables
  tensor_product sylvite_test_generators sylvite_test_main)
target_include_directories(sylvite_generator_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(sylvite_generator_test sylvite_sim)
sylvite_add_device_tests(sylvite_generator_test 1)
