include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tritune)

install(TARGETS tritune tritune_static EXPORT tritune-targets)
install(TARGETS tritune-worker RUNTIME DESTINATION ${worker_dir})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tritune TYPE INCLUDE)
install(EXPORT tritune-targets NAMESPACE tritune:: DESTINATION ${package_dir})

write_basic_package_version_file(tritune-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/tritune-config.cmake
              ${PROJECT_SOURCE_DIR}/cmake/tritune-bundle.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/tritune-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${PROJECT_SOURCE_DIR}/cmake/tritune.pc.in tritune.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tritune.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
