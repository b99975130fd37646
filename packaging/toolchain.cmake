# Builds for any x86-64 Linux with glibc 2.28 or later, with the tools that packaging/build installs.
set(tools $ENV{SYLVITE_PORTABLE_TOOLS})
if(NOT tools)
  message(FATAL_ERROR "This toolchain is for `./dev wheel`, which installs its tools.")
endif()

set(CMAKE_C_COMPILER ${tools}/new/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/new/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_C_COMPILER_LAUNCHER ccache)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
set(SYLVITE_LLVM_CONFIG ${tools}/new/bin/llvm-config CACHE FILEPATH "")
# Neither this machine's linker nor the path of its ptxas may get into the result.
set(SYLVITE_HAVE_LLD OFF CACHE BOOL "")
set(SYLVITE_PTXAS "" CACHE FILEPATH "")

# These differ between distributions, so they are linked in. LLVM's -lz and -lzstd find theirs in the same folder.
set(ZLIB_LIBRARY ${tools}/link/libz.a CACHE FILEPATH "")
set(PNG_LIBRARY ${tools}/link/libpng.a CACHE FILEPATH "")
set(JPEG_LIBRARY ${tools}/link/libjpeg.a CACHE FILEPATH "")
foreach(variable IN ITEMS ZLIB_INCLUDE_DIR PNG_PNG_INCLUDE_DIR JPEG_INCLUDE_DIR)
  set(${variable} ${tools}/new/include CACHE PATH "")
endforeach()

# What comes from an archive stays private, so that it cannot clash with a program's own copy.
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-L${tools}/link -pthread -Wl,--exclude-libs,ALL")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${CMAKE_MODULE_LINKER_FLAGS_INIT} -Wl,-z,defs")

# The system's libstdc++ supplies all that GCC 7's had, and only what is newer is copied in. A whole private copy would
# not do, because streams and exceptions pass between Sylvite's libraries and the program.
set(CMAKE_CXX_STANDARD_LIBRARIES
  "-nostdlib++ ${tools}/old/lib/libstdc++.so.6 ${tools}/link/libstdc++.a ${tools}/old/lib/libgcc_s.so.1 -static-libgcc -ldl -lm"
  CACHE STRING "")
set(CMAKE_PROJECT_sylvite_INCLUDE ${CMAKE_CURRENT_LIST_DIR}/extra_sources.cmake)
