# This app alone needs nvcc. It is called directly, so that the project's own compiler need not be one that nvcc knows.
find_program(SYLVITE_NVCC nvcc HINTS ${cuda_roots} PATH_SUFFIXES bin)
find_library(SYLVITE_CUDART libcudart_static.a HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)
if(NOT SYLVITE_NVCC OR NOT SYLVITE_CUDART)
  message(STATUS "nvcc or the CUDA runtime was not found, so apps/link_cuda is left out.")
  return()
endif()

set(blend_ptx ${CMAKE_CURRENT_BINARY_DIR}/blend.ptx)
add_custom_command(OUTPUT ${blend_ptx} DEPENDS blend.cu
  COMMAND ${SYLVITE_NVCC} -rdc=true -ptx -arch=compute_75 ${CMAKE_CURRENT_SOURCE_DIR}/blend.cu -o ${blend_ptx} VERBATIM)
add_custom_command(OUTPUT program.o DEPENDS program.cu program.h
  COMMAND ${SYLVITE_NVCC} -std=c++17 -c -arch=compute_75 -Xcompiler=-fPIC ${CMAKE_CURRENT_SOURCE_DIR}/program.cu
    -o program.o VERBATIM)

add_executable(link_cuda link_cuda.cpp ${CMAKE_CURRENT_BINARY_DIR}/program.o)
set_source_files_properties(link_cuda.cpp PROPERTIES
  COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS "BLEND_PTX_PATH=\"${blend_ptx}\"" OBJECT_DEPENDS ${blend_ptx})
target_link_libraries(link_cuda PRIVATE sylvite_app_support ${SYLVITE_CUDART} rt)
