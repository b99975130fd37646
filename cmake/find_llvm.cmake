# Finds LLVM 22's static libraries. Its CMake package would also link z3, libedit and libxml2, which the parts
# that we use never call, and which a machine that only runs Sylvite should not need. So this asks llvm-config.
function(sylvite_is_llvm_22 result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE version)
  if(NOT version MATCHES "^22\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(SYLVITE_LLVM_CONFIG NAMES llvm-config-22 llvm-config HINTS ${LLVM_ROOT}/bin VALIDATOR sylvite_is_llvm_22)
if(NOT SYLVITE_LLVM_CONFIG)
  message(FATAL_ERROR "Building Sylvite needs LLVM 22 with its static libraries (on Debian: apt install llvm-22-dev). "
    "If it is installed, set SYLVITE_LLVM_CONFIG to its llvm-config.")
endif()

function(sylvite_ask_llvm result)
  execute_process(COMMAND ${SYLVITE_LLVM_CONFIG} --link-static ${ARGN}
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

sylvite_ask_llvm(SYLVITE_LLVM_INCLUDE_DIR --includedir)
sylvite_ask_llvm(SYLVITE_LLVM_LIBRARIES --libfiles nvptx native orcjit passes linker irreader object)
sylvite_ask_llvm(llvm_system_libraries --system-libs)
list(FILTER llvm_system_libraries EXCLUDE REGEX "z3|xml2|edit")
list(APPEND SYLVITE_LLVM_LIBRARIES ${llvm_system_libraries})
