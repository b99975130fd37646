find_package(GTest REQUIRED)

# Tests spend their time in the libraries, so optimizing them would only slow the build.
add_compile_options(-O0)
include_directories(${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${SYLVITE_CUDA_INCLUDE_DIR})

sylvite_glob(support_sources support)
set(support_tests ${support_sources})
list(FILTER support_tests INCLUDE REGEX "_test\\.cpp$")
list(FILTER support_sources EXCLUDE REGEX "(_test|/main)\\.cpp$")
add_library(sylvite_test_support STATIC ${support_sources})
target_link_libraries(sylvite_test_support PUBLIC GTest::gmock GTest::gtest Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(support/ptxas.cpp PROPERTIES
  COMPILE_DEFINITIONS "SYLVITE_CONFIGURED_PTXAS=\"${SYLVITE_PTXAS}\"")

add_library(sylvite_test_main OBJECT support/main.cpp)
target_link_libraries(sylvite_test_main PUBLIC sylvite_test_support)

function(sylvite_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  sylvite_glob(${name}_sources ${arg_FOLDERS})
  sylvite_unite(${name}_sources test)
  add_executable(${name} ${${name}_sources})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} sylvite_test_support)
  add_dependencies(${name} sylvite_sim)
endfunction()

# CTest runs a program in a few shards, not a process a test: starting a GPU context takes longer than most tests.
function(sylvite_add_device_tests name shards)
  set(hardware "Hardware*:*/Hardware*")
  math(EXPR last_shard "${shards} - 1")
  foreach(shard RANGE ${last_shard})
    add_test(NAME ${name}.${shard} COMMAND ${name} --gtest_brief=1 --gtest_filter=-${hardware})
    set_tests_properties(${name}.${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${shard}")
  endforeach()
  add_test(NAME ${name}.hardware COMMAND ${name} --gtest_brief=1 --gtest_filter=${hardware})
  set_tests_properties(${name}.hardware PROPERTIES
    LABELS hardware SKIP_REGULAR_EXPRESSION "GPU tests run on the simulator")
endfunction()

sylvite_test_program(sylvite_sim_test FOLDERS sim LIBRARIES sylvite_sim GTest::gtest_main)
add_test(NAME sylvite_sim_test COMMAND sylvite_sim_test --gtest_brief=1)

sylvite_test_program(sylvite_runtime_test FOLDERS runtime LIBRARIES sylvite_runtime sylvite_test_main)
sylvite_add_device_tests(sylvite_runtime_test 1)

file(GLOB compiler_folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM compiler_folders CMakeLists.txt apps faults generator halide_programs image_io package runtime sim support)
sylvite_test_program(sylvite_test FOLDERS ${compiler_folders} LIBRARIES sylvite sylvite_test_main)
target_sources(sylvite_test PRIVATE ${support_tests})
sylvite_add_device_tests(sylvite_test 4)
# For compiling generated headers.
set_property(TEST sylvite_test.0 sylvite_test.1 sylvite_test.2 sylvite_test.3 APPEND PROPERTY ENVIRONMENT
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} SYLVITE_INCLUDE_DIR=${PROJECT_SOURCE_DIR}/include)

add_subdirectory(generator)

# A program of its own, since it replaces operator new.
sylvite_test_program(sylvite_fault_test FOLDERS faults LIBRARIES lookup tables tensor_product sylvite sylvite_test_main)
sylvite_add_device_tests(sylvite_fault_test 1)

add_executable(write_halide_library halide_programs/write_library.cpp)
target_link_libraries(write_halide_library PRIVATE sylvite::compat)
set_target_properties(write_halide_library PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(halide_library ${CMAKE_CURRENT_BINARY_DIR}/scaled_differences.a)
add_custom_command(OUTPUT ${halide_library} COMMAND write_halide_library DEPENDS write_halide_library)

add_executable(sylvite_halide_test halide_programs/names_test.cpp halide_programs/programs_test.cpp ${halide_library})
target_link_libraries(sylvite_halide_test PRIVATE ${halide_library} sylvite::compat sylvite_test_main)
# Pipelines look up their extern functions in the program.
set_target_properties(sylvite_halide_test PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(sylvite_halide_test sylvite_sim)
sylvite_add_device_tests(sylvite_halide_test 1)

if(TARGET sylvite_image_io)
  target_compile_definitions(sylvite_halide_test PRIVATE SYLVITE_HAS_IMAGE_IO)
  sylvite_glob(image_io_tests image_io)
  target_sources(sylvite_test PRIVATE ${image_io_tests})
  target_link_libraries(sylvite_test PRIVATE sylvite_image_io PNG::PNG JPEG::JPEG)

  # `./dev wheel` builds this against its archive. Here it is only for clang-tidy.
  add_executable(use_archive EXCLUDE_FROM_ALL package/use_archive.cpp)
  target_link_libraries(use_archive PRIVATE sylvite sylvite_image_io)

  # The tutorial's code blocks are a program.
  set(tutorial ${PROJECT_SOURCE_DIR}/docs/tutorials/first-pipeline.md)
  add_custom_command(OUTPUT tutorial.cpp DEPENDS ${tutorial} VERBATIM
    COMMAND sed -n "/^```cpp/,/^```/{/^```/!p}" ${tutorial} > tutorial.cpp)
  add_executable(sylvite_tutorial ${CMAKE_CURRENT_BINARY_DIR}/tutorial.cpp)
  target_link_libraries(sylvite_tutorial PRIVATE sylvite sylvite_image_io)
  add_dependencies(sylvite_tutorial sylvite_sim)
  add_test(NAME tutorial COMMAND sylvite_tutorial)
  set_tests_properties(tutorial PROPERTIES ENVIRONMENT SYLVITE_DEVICE=sim)
endif()

if(SYLVITE_BUILD_APPS)
  sylvite_test_program(sylvite_app_test FOLDERS apps LIBRARIES sylvite_attention sylvite_matmul sylvite_linear_layer sylvite_pipelines sylvite_test_main)
  sylvite_add_device_tests(sylvite_app_test 1)
  add_test(NAME matmul_bench.sizes COMMAND matmul_bench --check --size 256,100x99x101,1)
  add_test(NAME matmul_bench.skips_what_cannot_run COMMAND matmul_bench --check --size 32 --schedule naive,ring
    --block-m 8,64 --stages 2,100)
  add_test(NAME matmul_bench.ahead_of_time COMMAND matmul_bench --check --ahead-of-time --size 64,70x132x33)
  add_test(NAME matmul_from_c.runs COMMAND matmul_from_c)
  set_tests_properties(matmul_from_c.runs PROPERTIES ENVIRONMENT SYLVITE_DEVICE=sim)
  add_test(NAME matmul_from_c.is_small COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check_program.sh
    $<TARGET_FILE:matmul_from_c>)
  add_test(NAME matmul_bench.layouts COMMAND matmul_bench --check --schedule naive --size 20x40x24
    --type f32,tf32,bf16,f16,i8 --transpose nn,nt,tn,tt --batch 1,3)
  add_test(NAME matmul_bench.tensor_cores COMMAND matmul_bench --check --schedule auto --size 72x80x96
    --type tf32,bf16,i8 --transpose nn,nt,tn,tt)
  add_test(NAME matmul_bench.other_types COMMAND matmul_bench --check --schedule auto --size 72x80x400
    --type f16,e4m3,split --transpose nt)
  add_test(NAME matmul_bench.survey COMMAND matmul_bench --check --survey 1 --shapes 6)
  foreach(flags IN ITEMS "--variant;causal;--group;2" "--variant;documents;--type;f16;--head-size;64"
      "--variant;softcap;--head-size;256" "--variant;ragged" "--pass;decoding;--queries;1;--group;2"
      "--pass;backward;--variant;alibi;--group;2")
    string(MAKE_C_IDENTIFIER "${flags}" name)
    string(REGEX REPLACE "_+" "_" name ${name})
    add_test(NAME attention_bench.check${name} COMMAND attention_bench --check ${flags})
  endforeach()
  add_test(NAME attention_bench.mma_sync COMMAND attention_bench --check --variant window --queries 1200 --keys 1200
    --batch 1 --heads 1 --head-size 64)
  set_tests_properties(attention_bench.mma_sync PROPERTIES ENVIRONMENT SYLVITE_JIT_TARGET=host-cuda-cuda_capability_80)
  add_test(NAME matmul_bench.odd_batches COMMAND matmul_bench --check --schedule auto --size 72x80x96,33x35x37
    --type f32,bf16 --batch 3)
  foreach(capability IN ITEMS 100 120)
    add_test(NAME matmul_bench.tma_on_sm_${capability} COMMAND matmul_bench --check --type bf16 --size 136x136x328
      --schedule tma,staged,persistent --stages 3)
    add_test(NAME sylvite_test.tma_on_sm_${capability} COMMAND sylvite_test --gtest_brief=1
      --gtest_filter=TmaProducer.*:StagedEngines.*)
    set_tests_properties(matmul_bench.tma_on_sm_${capability} sylvite_test.tma_on_sm_${capability} PROPERTIES
      ENVIRONMENT "SYLVITE_DEVICE=sim;SYLVITE_SIM_CAPABILITY=${capability}")
  endforeach()
  add_test(NAME linear_layer_bench COMMAND linear_layer_bench --check --size 264)
  add_test(NAME pipeline_bench.gpu COMMAND pipeline_bench --check --auto --size 512x40,301x67x3,1x1)
  add_test(NAME pipeline_bench.cpu COMMAND pipeline_bench --check --auto --cpu --size 512x40,301x67x3,1x1)
  add_test(NAME pipeline_bench.long_rows COMMAND pipeline_bench --check --app softmax --size 4096x3 --threads 32,256)
  add_test(NAME cpu_matmul_bench.tails COMMAND cpu_matmul_bench --check --size 131)
  add_test(NAME convolution_bench COMMAND convolution_bench --size 40)
  add_test(NAME scaling_bench COMMAND scaling_bench --check --length 3 --shape
    cpu_sum,cpu_remainders,cpu_inlined_funcs,cpu_unrolled_sum,cpu_updates,cpu_root_stages
    --shape gpu_sum,gpu_remainders,gpu_root_stages)
  add_test(NAME scaling_bench.accumulators COMMAND scaling_bench --check --shape gpu_accumulators --length 300)
  if(TARGET link_cuda)
    add_test(NAME link_cuda COMMAND link_cuda)
  endif()
endif()

# The tests below build it as an outside project. Here it is only for clang-tidy, which needs its generated headers.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_subdirectory(package/consumer EXCLUDE_FROM_ALL)
add_custom_target(sylvite_lint_headers DEPENDS scale differences scale_static differences_static brighten brighten_gpu)

set(package_modes fetched)
if(SYLVITE_INSTALL)
  list(APPEND package_modes installed)
endif()
foreach(mode IN LISTS package_modes)
  add_test(NAME package.${mode} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check_package.sh ${mode} ${PROJECT_BINARY_DIR}
    -G ${CMAKE_GENERATOR} --no-warn-unused-cli -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
    -DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE} "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
    -DSYLVITE_CUDA_INCLUDE_DIR=${SYLVITE_CUDA_INCLUDE_DIR} -DSYLVITE_LIBDEVICE=${SYLVITE_LIBDEVICE}
    -DSYLVITE_LLVM_CONFIG=${SYLVITE_LLVM_CONFIG})
  set_tests_properties(package.${mode} PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endforeach()

# No test may fill the user's compile cache, or pass because of what is in it.
get_property(all_tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT SYLVITE_CACHE=0)
