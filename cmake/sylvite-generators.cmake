# The commands that build ahead-of-time libraries, under Sylvite's names and Halide's. See docs/guides/generators.md.
include_guard(GLOBAL)

function(_sylvite_refuse command)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARGUMENTS;UNSUPPORTED")
  foreach(word IN LISTS arg_ARGUMENTS)
    if(word IN_LIST arg_UNSUPPORTED)
      message(FATAL_ERROR "${command}: ${word} is unsupported. See Sylvite's docs/guides/generators.md for what it takes.")
    endif()
  endforeach()
endfunction()

# sylvite_add_generator(target SOURCES file... [LINK_LIBRARIES library...])
function(sylvite_add_generator target)
  _sylvite_refuse("sylvite_add_generator(${target})" ARGUMENTS ${ARGN}
    UNSUPPORTED PACKAGE_NAME PACKAGE_NAMESPACE EXPORT_FILE PYSTUB)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK_LIBRARIES")
  if(NOT arg_SOURCES AND NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "sylvite_add_generator(${target}) needs SOURCES.")
  endif()
  add_executable(${target} ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE sylvite::generator ${arg_LINK_LIBRARIES})
endfunction()

# The value of `target=`: each target with each feature.
function(_sylvite_target_list result targets features)
  foreach(default IN ITEMS "${SYLVITE_TARGET}" "${Halide_TARGET}" host)
    if(NOT targets)
      set(targets "${default}")
    endif()
  endforeach()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(TRANSFORM targets REPLACE "^cmake" arm-64-linux)
  else()
    list(TRANSFORM targets REPLACE "^cmake" x86-64-linux)
  endif()
  foreach(feature IN LISTS features)
    list(TRANSFORM targets APPEND "-${feature}")
  endforeach()
  list(JOIN targets "," targets)
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()

# A macro, so that both commands below set their callers' variables.
macro(_sylvite_add_library)
  _sylvite_refuse("sylvite_add_library(${target})" ARGUMENTS ${arguments}
    UNSUPPORTED NAMESPACE GRADIENT_DESCENT C_BACKEND BITCODE COMPILER_LOG C_SOURCE FEATURIZATION
      FUNCTION_INFO_HEADER HLPIPE LLVM_ASSEMBLY PYTHON_EXTENSION PYTORCH_WRAPPER CONCEPTUAL_STMT)
  set(extra_keywords ASSEMBLY PTX REGISTRATION REPORT REPORT_JSON SCHEDULE STMT STMT_HTML)
  set(extra_extensions .s .ptx .registration.cpp .report.txt .report.json .schedule.h .stmt .stmt.html)
  cmake_parse_arguments(arg "COUNT_READS;FAIL_ON_SPILL"
    "PLACEMENT_STRATEGY;PROFILE;FROM;GENERATOR;FUNCTION_NAME;FILE_BASE_NAME;OUTPUT_DIR;USE_RUNTIME;AUTOSCHEDULER;HEADER;${extra_keywords}"
    "PARAMS;TARGETS;FEATURES;DEPENDS;PLACE;PLACEMENT;LINK;PLUGINS" ${arguments})
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "sylvite_add_library(${target}) does not know the arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT TARGET "${arg_FROM}")
    message(FATAL_ERROR "sylvite_add_library(${target}) needs FROM and a target of sylvite_add_generator, "
      "but was given \"${arg_FROM}\".")
  endif()
  foreach(keyword IN ITEMS GENERATOR FUNCTION_NAME FILE_BASE_NAME)
    if(NOT DEFINED arg_${keyword})
      set(arg_${keyword} ${target})
    endif()
  endforeach()
  # The autoscheduler is built in, so PLUGINS has nothing to load.
  if(arg_AUTOSCHEDULER)
    list(APPEND arg_PARAMS autoscheduler=${arg_AUTOSCHEDULER})
  endif()
  _sylvite_target_list(targets "${arg_TARGETS}" "${arg_FEATURES}")

  set(folder "${CMAKE_CURRENT_BINARY_DIR}")
  if(arg_OUTPUT_DIR)
    cmake_path(APPEND folder "${arg_OUTPUT_DIR}")
  endif()
  set(stem "${folder}/${arg_FILE_BASE_NAME}")
  set(kinds c_header,object)
  set(outputs "${stem}.h" "${stem}.o")
  if(arg_HEADER)
    set(${arg_HEADER} "${stem}.h" PARENT_SCOPE)
  endif()
  foreach(keyword extension IN ZIP_LISTS extra_keywords extra_extensions)
    if(arg_${keyword})
      string(TOLOWER "${kinds},${keyword}" kinds)
      list(APPEND outputs "${stem}${extension}")
      set(${arg_${keyword}} "${stem}${extension}" PARENT_SCOPE)
    endif()
  endforeach()

  set(module_flags)
  foreach(keyword IN ITEMS PLACE PLACEMENT PLACEMENT_STRATEGY PROFILE LINK COUNT_READS FAIL_ON_SPILL)
    string(TOLOWER "--${keyword}" flag)
    string(REPLACE _ - flag ${flag})
    foreach(value IN LISTS arg_${keyword})
      if(keyword MATCHES "^(COUNT_READS|FAIL_ON_SPILL)$")
        if(value)
          list(APPEND module_flags ${flag})
        endif()
      elseif(keyword MATCHES "^(PLACEMENT|PROFILE|LINK)$" AND NOT value MATCHES "^-")
        if(NOT value MATCHES "^\\$<")
          cmake_path(ABSOLUTE_PATH value)
        endif()
        list(APPEND module_flags ${flag} "${value}")
        list(APPEND arg_DEPENDS "${value}")
      else()
        list(APPEND module_flags ${flag} "${value}")
      endif()
    endforeach()
  endforeach()

  # The depfile adds what only the generator knows of: the file in SYLVITE_PLACEMENT, and those that -l finds.
  add_custom_command(OUTPUT ${outputs}
    COMMAND ${arg_FROM} -g ${arg_GENERATOR} -f ${arg_FUNCTION_NAME} -n ${arg_FILE_BASE_NAME} -e ${kinds} -o "${folder}"
      target=${targets} ${arg_PARAMS} ${module_flags} --depfile "${stem}.d"
    DEPFILE "${stem}.d"
    DEPENDS ${arg_FROM} ${arg_DEPENDS}
    COMMENT "Generating ${target}" VERBATIM)
  add_library(${target} STATIC "${stem}.h" "${stem}.o")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(C IN_LIST languages)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  if(NOT arg_USE_RUNTIME)
    set(arg_USE_RUNTIME sylvite::runtime)
  endif()
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${target} INTERFACE ${arg_USE_RUNTIME} m)
endmacro()

# sylvite_add_library(target FROM generator [GENERATOR name] [FUNCTION_NAME name] [FILE_BASE_NAME name]
#   [TARGETS target...] [FEATURES feature...] [PARAMS name=value...] [DEPENDS file...] [OUTPUT_DIR folder]
#   [USE_RUNTIME library] [HEADER|ASSEMBLY|PTX|REGISTRATION|REPORT|REPORT_JSON|STMT|STMT_HTML variable]...
#   [PLACE rule...] [PLACEMENT file...] [PLACEMENT_STRATEGY name] [PROFILE file] [COUNT_READS]
#   [LINK file|-Lfolder|-lname...] [FAIL_ON_SPILL])
function(sylvite_add_library target)
  set(arguments ${ARGN})
  _sylvite_add_library()
endfunction()

# Halide's commands also put its headers on the include path. A project that uses Halide itself can do without them.
if(SYLVITE_NO_HALIDE_NAMES OR TARGET Halide::Halide)
  return()
endif()

function(add_halide_generator target)
  sylvite_add_generator(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE sylvite::compat_headers)
  add_executable(${PROJECT_NAME}::halide_generators::${target} ALIAS ${target})
endfunction()

function(add_halide_runtime target)
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE sylvite::runtime sylvite::compat_headers)
endfunction()

function(add_halide_library target)
  set(arguments ${ARGN})
  _sylvite_add_library()
  target_link_libraries(${target} INTERFACE sylvite::compat_headers)
  add_library(${target}.runtime INTERFACE)
  target_link_libraries(${target}.runtime INTERFACE ${arg_USE_RUNTIME})
endfunction()
