cmake_minimum_required(VERSION 3.25)
project(sylvite VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A scheduling language for the whole GPU memory hierarchy")

option(SYLVITE_BUILD_APPS "Build Sylvite's benchmarks, which need Google Benchmark" ${PROJECT_IS_TOP_LEVEL})
option(SYLVITE_INSTALL "Give Sylvite install rules" ${PROJECT_IS_TOP_LEVEL})
option(SYLVITE_BUILD_TESTS "Build Sylvite's tests" ${PROJECT_IS_TOP_LEVEL})
option(SYLVITE_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(SYLVITE_UNITY_BUILD "Compile several of Sylvite's files at a time" ON)

include(GNUInstallDirs)
include(cmake/build_settings.cmake)
include(cmake/find_cuda.cmake)
include(cmake/find_llvm.cmake)
find_package(Threads REQUIRED)

# The runtime: all that a compiled pipeline needs.
sylvite_glob(runtime_sources src/runtime)
sylvite_unite(runtime_sources src)
sylvite_shared_library(sylvite_runtime ${runtime_sources})
add_library(sylvite::runtime ALIAS sylvite_runtime)
target_compile_options(sylvite_runtime PRIVATE $<$<CONFIG:Release>:-O2>)
target_include_directories(sylvite_runtime SYSTEM PRIVATE ${SYLVITE_CUDA_INCLUDE_DIR})
target_link_libraries(sylvite_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Its worker threads never end, so closing a plugin that uses it must not unmap their code.
target_link_options(sylvite_runtime PRIVATE LINKER:-z,nodelete)

# The same, for a program that wants no shared library of ours.
add_library(sylvite_runtime_static STATIC $<TARGET_OBJECTS:sylvite_runtime>)
add_library(sylvite::runtime_static ALIAS sylvite_runtime_static)
set_target_properties(sylvite_runtime_static PROPERTIES OUTPUT_NAME sylvite_runtime LINKER_LANGUAGE CXX)
target_include_directories(sylvite_runtime_static INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(sylvite_runtime_static INTERFACE cxx_std_20)
target_link_libraries(sylvite_runtime_static INTERFACE stdc++ m pthread ${CMAKE_DL_LIBS})

# The simulator stands in for the CUDA driver. It is too slow to use unoptimized, and it must round as the PTX says.
sylvite_glob(sim_sources src/sim)
sylvite_unite(sim_sources src)
sylvite_shared_library(sylvite_sim ${sim_sources})
add_library(sylvite::sim ALIAS sylvite_sim)
sylvite_export_only(sylvite_sim cmake/sylvite_sim.map)
# It is a plugin, which the runtime and other programs open by its plain name.
set_property(TARGET sylvite_sim PROPERTY SOVERSION)
target_compile_options(sylvite_sim PRIVATE -O2 -ffp-contract=off -fno-math-errno)
target_include_directories(sylvite_sim SYSTEM PRIVATE ${SYLVITE_CUDA_INCLUDE_DIR})
target_link_libraries(sylvite_sim PRIVATE Threads::Threads)

# The compiler. Only its last two folders may see LLVM.
sylvite_glob(pass_sources src/ir src/arith src/lang src/autodiff src/autoschedule src/lower src/gpu)
sylvite_glob(codegen_sources src/codegen)
sylvite_glob(compile_sources src/compile)
foreach(sources IN ITEMS pass_sources codegen_sources compile_sources)
  sylvite_unite(${sources} src)
endforeach()
sylvite_shared_library(sylvite ${pass_sources} ${codegen_sources} ${compile_sources})
add_library(sylvite::sylvite ALIAS sylvite)
sylvite_export_only(sylvite cmake/sylvite.map)
# The compile cache tells one build from another by this.
target_link_options(sylvite PRIVATE LINKER:--build-id=sha1)
# A compile spends its time in LLVM, so optimizing our passes harder would only slow the build.
target_compile_options(sylvite PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(sylvite PUBLIC sylvite_runtime PRIVATE ${SYLVITE_LLVM_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
# Clang blames each std::stable_sort for a deprecated call inside libstdc++ 12.
set_source_files_properties(${pass_sources} PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
set_source_files_properties(${codegen_sources} ${compile_sources} PROPERTIES
  COMPILE_OPTIONS "-isystem;${SYLVITE_LLVM_INCLUDE_DIR}")
set_source_files_properties(${codegen_sources} PROPERTIES
  COMPILE_DEFINITIONS "SYLVITE_LIBDEVICE_PATH=\"${SYLVITE_LIBDEVICE}\"")
set_source_files_properties(${compile_sources} PROPERTIES
  COMPILE_DEFINITIONS "SYLVITE_CONFIGURED_PTXAS=\"${SYLVITE_PTXAS}\"")

# The main() of a generator program. Its -r copies the static runtime.
add_library(sylvite_generator STATIC src/generator_main/main.cpp)
add_library(sylvite::generator ALIAS sylvite_generator)
target_link_libraries(sylvite_generator PUBLIC sylvite)
add_dependencies(sylvite_generator sylvite_runtime_static)

# Halide's headers, alone and with the libraries. A program that calls only generated code does not load the compiler.
add_library(sylvite_compat_headers INTERFACE)
add_library(sylvite::compat_headers ALIAS sylvite_compat_headers)
target_include_directories(sylvite_compat_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/sylvite/compat>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/sylvite/compat>)
target_compile_features(sylvite_compat_headers INTERFACE cxx_std_20)
add_library(sylvite_compat INTERFACE)
add_library(sylvite::compat ALIAS sylvite_compat)
target_link_libraries(sylvite_compat INTERFACE sylvite_compat_headers sylvite)
target_link_options(sylvite_compat INTERFACE LINKER:--as-needed)

include(cmake/image_io.cmake)
include(cmake/sylvite-generators.cmake)
include(cmake/sylvite-halide-targets.cmake)

if(SYLVITE_BUILD_APPS)
  add_subdirectory(apps)
endif()
if(SYLVITE_INSTALL)
  include(cmake/install.cmake)
endif()
if(SYLVITE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(fuzz)
endif()
# Python cannot load a library that was built with a sanitizer.
if(SYLVITE_BUILD_PYTHON AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_subdirectory(python_bindings)
endif()
