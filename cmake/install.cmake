# What `cmake --install` writes. Every path in it is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)

set_target_properties(sylvite_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(sylvite_sim PROPERTIES EXPORT_NAME sim)
install(TARGETS sylvite sylvite_runtime sylvite_sim EXPORT sylvite-targets)
install(DIRECTORY include/sylvite TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sylvite)
install(EXPORT sylvite-targets NAMESPACE sylvite:: DESTINATION ${package_folder})
write_basic_package_version_file(sylvite-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/sylvite-config.cmake ${PROJECT_BINARY_DIR}/sylvite-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/sylvite.pc.in sylvite.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sylvite.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET matmul_bench)
  file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(matmul_bench PROPERTIES INSTALL_RPATH $ORIGIN/${libdir_from_bindir})
  install(TARGETS matmul_bench)
endif()
