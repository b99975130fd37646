# The Python package. A wheel installs it beside lib/ and include/; an ordinary build stages it in python/sylvite.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_folder)
  message(FATAL_ERROR "The Python package needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind 3.1 CONFIG REQUIRED HINTS ${nanobind_folder})

# Distributions' copies of DLPack's header predate its C interface. Its makers ship it in this wheel.
execute_process(COMMAND ${Python_EXECUTABLE} -c "from importlib.util import find_spec; print(find_spec('tvm_ffi').origin)"
  OUTPUT_VARIABLE tvm_ffi_file OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
cmake_path(GET tvm_ffi_file PARENT_PATH tvm_ffi_folder)
if(NOT EXISTS "${tvm_ffi_folder}/include/dlpack/dlpack.h")
  message(FATAL_ERROR "The Python package needs DLPack's header: ${Python_EXECUTABLE} -m pip install apache-tvm-ffi")
endif()

sylvite_glob(array_sources src/arrays)
sylvite_glob(binding_sources src/compile src/jit src/language src/schedule)
sylvite_unite(array_sources python_bindings/src)
sylvite_unite(binding_sources python_bindings/src)
# From Python 3.12 a wheel has the stable ABI, so the sources must keep to the limited API.
nanobind_add_module(sylvite_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN sylvite
  ${array_sources} ${binding_sources})
# Only the path of a call needs speed, and optimizing the rest would take minutes.
set_source_files_properties(${array_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
set_source_files_properties(${binding_sources} PROPERTIES COMPILE_OPTIONS -O0)
get_target_property(nanobind_library sylvite_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind-static)
target_compile_options(${nanobind_library} PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_property(SOURCE ${array_sources} APPEND PROPERTY COMPILE_OPTIONS -isystem${tvm_ffi_folder}/include)
target_compile_definitions(sylvite_python PRIVATE SYLVITE_VERSION="${PROJECT_VERSION}")
target_include_directories(sylvite_python PRIVATE src ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sylvite_python SYSTEM PRIVATE ${SYLVITE_CUDA_INCLUDE_DIR})
target_link_libraries(sylvite_python PRIVATE sylvite)
add_dependencies(sylvite_python sylvite_sim)

set(package ${PROJECT_BINARY_DIR}/python/sylvite)
set_target_properties(sylvite_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
file(GLOB python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sylvite sylvite/*.py sylvite/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(name IN LISTS python_files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sylvite/${name} ${package}/${name} SYMBOLIC)
endforeach()

# nanobind takes `in_` and `async_` for private names.
nanobind_add_stub(sylvite_python_package MODULE sylvite._core OUTPUT ${package}/_core.pyi INCLUDE_PRIVATE
  PYTHON_PATH ${PROJECT_BINARY_DIR}/python PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt DEPENDS sylvite_python)

if(SKBUILD)
  install(TARGETS sylvite_python DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
  install(FILES ${package}/_core.pyi DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

if(SYLVITE_BUILD_TESTS)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test)
  set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  set(SYLVITE_TORCH_PYTHON "" CACHE FILEPATH "An interpreter of the same version that has PyTorch, for its tests")
  if(SYLVITE_TORCH_PYTHON)
    file(GLOB torch_tests CONFIGURE_DEPENDS test/test_torch*.py)
    add_test(NAME python.torch COMMAND ${SYLVITE_TORCH_PYTHON} -m pytest -q ${torch_tests})
    set_tests_properties(python.torch PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OMP_NUM_THREADS=1")
  endif()
endif()
