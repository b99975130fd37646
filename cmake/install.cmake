# What `cmake --install` writes. Every path in it is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(SYLVITE_NOTICES "" CACHE PATH "A folder with the licences of what is linked in, to install with the libraries")

# A wheel turns each link into a copy, and this library is too large to have twice. There a linker script leads
# -lsylvite to it. Wheel auditors take any .so for machine code, so the script has the linker's other ending.
install(TARGETS sylvite EXPORT sylvite-targets LIBRARY NAMELINK_COMPONENT not_in_wheel)
file(GENERATE OUTPUT libsylvite.a CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:sylvite>)\n")
install(FILES ${PROJECT_BINARY_DIR}/libsylvite.a TYPE LIB COMPONENT wheel EXCLUDE_FROM_ALL)

foreach(name IN ITEMS runtime runtime_static sim generator compat compat_headers)
  set_target_properties(sylvite_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS sylvite_${name} EXPORT sylvite-targets)
endforeach()
install(DIRECTORY include/sylvite TYPE INCLUDE)
if(SYLVITE_NOTICES)
  install(DIRECTORY ${SYLVITE_NOTICES}/ DESTINATION ${CMAKE_INSTALL_DATADIR}/sylvite/notices)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sylvite)
install(EXPORT sylvite-targets NAMESPACE sylvite:: DESTINATION ${package_folder})
write_basic_package_version_file(sylvite-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/sylvite-config.cmake cmake/sylvite-generators.cmake cmake/sylvite-halide-targets.cmake
  ${PROJECT_BINARY_DIR}/sylvite-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name IN ITEMS sylvite sylvite-runtime sylvite-compat)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(TARGET sylvite_image_io)
  set_target_properties(sylvite_image_io PROPERTIES EXPORT_NAME image_io)
  install(TARGETS sylvite_image_io EXPORT sylvite-targets)
  configure_file(cmake/sylvite-image-io.pc.in sylvite-image-io.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/sylvite-image-io.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(TARGET matmul_bench)
  file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(matmul_bench PROPERTIES INSTALL_RPATH $ORIGIN/${libdir_from_bindir})
  install(TARGETS matmul_bench)
endif()
