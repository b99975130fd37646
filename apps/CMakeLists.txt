find_package(benchmark REQUIRED)

# What the apps share: flags, timing, the driver and cuBLAS.
sylvite_glob(support_sources support)
sylvite_unite(support_sources apps)
add_library(sylvite_app_support STATIC ${support_sources})
target_include_directories(sylvite_app_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(sylvite_app_support SYSTEM PUBLIC ${SYLVITE_CUDA_INCLUDE_DIR})
target_link_libraries(sylvite_app_support PUBLIC sylvite benchmark::benchmark Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(sylvite_app_support sylvite_sim)

# Each *_bench.cpp is a program. The other files make a library, so that tests can use the same schedules.
sylvite_glob(matmul_sources matmul)
set(matmul_programs ${matmul_sources})
list(FILTER matmul_programs INCLUDE REGEX "_bench\\.cpp$")
list(FILTER matmul_sources EXCLUDE REGEX "(_bench\\.cpp|/ahead_of_time/[^/]*)$")
# Only making and checking matrices takes host time.
set(matmul_numerics ${matmul_sources})
list(FILTER matmul_numerics INCLUDE REGEX "/(operands|reference)\\.cpp$")
list(REMOVE_ITEM matmul_sources ${matmul_numerics})
sylvite_unite(matmul_sources apps)
sylvite_unite(matmul_numerics apps)
add_library(sylvite_matmul STATIC ${matmul_sources} ${matmul_numerics})
target_link_libraries(sylvite_matmul PUBLIC sylvite_app_support)

foreach(source IN LISTS matmul_programs)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE sylvite_matmul)
endforeach()

# The ring schedule again, compiled at build time, for any CPU of this architecture.
sylvite_add_generator(matmul_generator SOURCES matmul/ahead_of_time/generator.cpp LINK_LIBRARIES sylvite_matmul)
set_target_properties(matmul_generator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
sylvite_add_library(ring_matmul FROM matmul_generator
  TARGETS cmake-cuda-cuda_capability_80 cmake-cuda-cuda_capability_90)
target_link_libraries(matmul_bench PRIVATE ring_matmul)
add_executable(matmul_from_c matmul/ahead_of_time/matmul_from_c.c)
target_link_libraries(matmul_from_c PRIVATE ring_matmul)
add_dependencies(matmul_from_c sylvite_sim)

# The example pipelines, likewise.
sylvite_glob(pipeline_sources pipelines)
list(FILTER pipeline_sources EXCLUDE REGEX "_bench\\.cpp$")
sylvite_unite(pipeline_sources apps)
add_library(sylvite_pipelines STATIC ${pipeline_sources})
target_link_libraries(sylvite_pipelines PUBLIC sylvite_app_support sylvite_image_io)
foreach(program IN ITEMS pipeline_bench cpu_matmul_bench)
  add_executable(${program} pipelines/${program}.cpp)
  target_link_libraries(${program} PRIVATE sylvite_pipelines)
  list(APPEND pipeline_sources pipelines/${program}.cpp)
endforeach()
set_source_files_properties(${pipeline_sources} PROPERTIES COMPILE_OPTIONS -O1)

set_source_files_properties(${support_sources} ${matmul_sources} ${matmul_programs} PROPERTIES COMPILE_OPTIONS -O1)

add_library(sylvite_linear_layer STATIC linear_layer/linear_layer.cpp)
target_link_libraries(sylvite_linear_layer PUBLIC sylvite_app_support)
add_executable(linear_layer_bench linear_layer/linear_layer_bench.cpp)
target_link_libraries(linear_layer_bench PRIVATE sylvite_linear_layer)
set_source_files_properties(linear_layer/linear_layer.cpp linear_layer/linear_layer_bench.cpp PROPERTIES COMPILE_OPTIONS -O1)
foreach(app IN ITEMS convolution scaling)
  sylvite_glob(app_sources ${app})
  add_executable(${app}_bench ${app_sources})
  target_compile_options(${app}_bench PRIVATE -O1)
  target_link_libraries(${app}_bench PRIVATE sylvite_app_support)
endforeach()

# A shared library, so that versus.py can load it too.
sylvite_glob(attention_sources attention)
list(FILTER attention_sources EXCLUDE REGEX "_bench\\.cpp$")
sylvite_unite(attention_sources apps)
add_library(sylvite_attention SHARED ${attention_sources})
target_link_libraries(sylvite_attention PUBLIC sylvite_app_support)
add_executable(attention_bench attention/attention_bench.cpp)
target_link_libraries(attention_bench PRIVATE sylvite_attention)
set_source_files_properties(${attention_sources} attention/attention_bench.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(sylvite_demo demo/demo.cpp)
target_compile_options(sylvite_demo PRIVATE -O1)
target_link_libraries(sylvite_demo PRIVATE sylvite_app_support)

add_subdirectory(link_cuda)
