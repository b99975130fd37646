# Read at the start of the portable build. The target exists only at its end.
cmake_language(DEFER CALL target_sources sylvite_runtime_static PRIVATE packaging/older_libstdcxx.cpp)
