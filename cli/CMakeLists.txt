set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.css)
file(READ report.css style HEX)
string(REGEX REPLACE "(..)" "0x\\1," style "${style}")
file(CONFIGURE OUTPUT report_style.inc CONTENT "${style}0\n")

add_executable(tritune-cli
  array.c batch.c buffers.c bundle.c bundle_embed.c cache.c compile.c console.c devices.c doctor.c
  files.c html.c html_search.c html_sizes.c importance.c inspect.c main.c npy.c options.c python.c
  record.c report.c run.c search.c t4.c table.c text.c
  ${PROJECT_SOURCE_DIR}/src/base/limits.c) # which the library does not export
set_target_properties(tritune-cli PROPERTIES OUTPUT_NAME tritune EXPORT_NAME cli)
add_executable(tritune::cli ALIAS tritune-cli)
target_include_directories(tritune-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tritune-cli PRIVATE tritune json_c m)

if(SKBUILD)
  set_target_properties(tritune-cli PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS tritune-cli DESTINATION tritune)
else()
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  # One run path for both places. CMake would pad the build's with empty entries, which the loader
  # takes for the working directory.
  set_target_properties(tritune-cli PROPERTIES
    INSTALL_RPATH "$ORIGIN;$ORIGIN/${libraries}" BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS tritune-cli EXPORT tritune-targets DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()

if(TRITUNE_TESTS)
  add_executable(cli-make-call ${PROJECT_SOURCE_DIR}/tests/cli/make_call.c)
  target_link_libraries(cli-make-call PRIVATE tritune)
endif()
