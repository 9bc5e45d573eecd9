foreach(name formats searches)
  tritune_test_program(${name} tritune ../standin/fixture.c ../store/support.c)
  target_link_libraries(test-releases-${name} PRIVATE unit_common ${CMAKE_DL_LIBS})
  target_include_directories(test-releases-${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  add_dependencies(test-releases-${name} standin)
  tritune_test(releases-${name} test-releases-${name})
  set_tests_properties(releases-${name} PROPERTIES
                       ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
endforeach()
