# Halide's names for Sylvite's targets.
if(SYLVITE_NO_HALIDE_NAMES OR TARGET Halide::Halide)
  return()
endif()

function(_sylvite_add_halide_target name)
  # As a subproject, Sylvite's folder is not the one that uses these.
  if(TARGET sylvite_runtime)
    add_library(Halide::${name} INTERFACE IMPORTED GLOBAL)
  else()
    add_library(Halide::${name} INTERFACE IMPORTED)
  endif()
  target_link_libraries(Halide::${name} INTERFACE sylvite::compat_headers ${ARGN})
endfunction()

_sylvite_add_halide_target(Halide sylvite::sylvite)
_sylvite_add_halide_target(Generator sylvite::generator)
_sylvite_add_halide_target(Runtime)
_sylvite_add_halide_target(Tools)
if(TARGET sylvite::image_io)
  _sylvite_add_halide_target(ImageIO sylvite::image_io)
endif()
