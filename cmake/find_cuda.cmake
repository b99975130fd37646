# Finds the three files that Sylvite takes from CUDA: cuda.h, libdevice and, for tests, ptxas. Nothing is linked.
# They come from a toolkit, or from NVIDIA's wheels, which have the same layout.
set(SYLVITE_CUDA_ROOT "" CACHE PATH "A CUDA toolkit, or the nvidia/cu13 folder of NVIDIA's wheels")

set(cuda_roots ${SYLVITE_CUDA_ROOT} ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
find_program(SYLVITE_PTXAS ptxas HINTS ${cuda_roots} PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
if(SYLVITE_PTXAS)
  cmake_path(GET SYLVITE_PTXAS PARENT_PATH ptxas_folder)
  cmake_path(GET ptxas_folder PARENT_PATH ptxas_root)
  list(APPEND cuda_roots ${ptxas_root})
endif()
list(APPEND cuda_roots /usr/local/cuda /opt/cuda /usr/lib/cuda)
# pip installs NVIDIA's wheels for the build, and scikit-build-core puts their site-packages on the prefix path. They go
# before a toolkit that was not asked for, which may be too old.
if(SKBUILD)
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE wheel_roots)
  list(PREPEND cuda_roots ${SYLVITE_CUDA_ROOT} ${wheel_roots})
endif()

find_path(SYLVITE_CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_roots} PATH_SUFFIXES include)
find_file(SYLVITE_LIBDEVICE libdevice.10.bc HINTS ${cuda_roots} PATH_SUFFIXES nvvm/libdevice)
if(NOT SYLVITE_CUDA_INCLUDE_DIR OR NOT SYLVITE_LIBDEVICE)
  message(FATAL_ERROR "Building Sylvite needs cuda.h and libdevice.10.bc (no GPU or driver). Install the CUDA toolkit "
    "or NVIDIA's wheels, and set SYLVITE_CUDA_ROOT if they are in an unusual place. `./dev build` does this for you; "
    "see docs/guides/building.md.")
endif()
