tritune_test_program(formats tritune ../standin/fixture.c ../store/support.c)
target_link_libraries(test-releases-formats PRIVATE unit_common ${CMAKE_DL_LIBS})
target_include_directories(test-releases-formats PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(test-releases-formats standin)
tritune_test(releases-formats test-releases-formats)
set_tests_properties(releases-formats PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
