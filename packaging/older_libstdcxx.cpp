// A program links the static runtime against its own libstdc++. GCC 13's headers count on that to hold this function,
// which earlier ones lack.
#include <string>

#if _GLIBCXX_RELEASE >= 13
template void std::string::_M_replace_cold(char *, size_t, const char *, size_t, size_t);
#endif
