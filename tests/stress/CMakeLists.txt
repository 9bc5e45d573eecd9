file(STRINGS faults.c wrapped REGEX "^FALLIBLE")
list(TRANSFORM wrapped REPLACE "FALLIBLE.([a-z_]+).*" "LINKER:--wrap=\\1")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS faults.c)

tritune_test_program(failures tritune_objects sweep.c faults.c)
add_executable(test-stress-failures-worker worker.c faults.c)
target_link_libraries(test-stress-failures PRIVATE unit_common)
target_link_libraries(test-stress-failures-worker PRIVATE tritune_objects)
target_compile_options(test-stress-failures-worker PRIVATE -Wno-unused-parameter)
add_dependencies(test-stress-failures test-stress-failures-worker standin)
foreach(program test-stress-failures test-stress-failures-worker)
  target_sources(${program} PRIVATE ../support/json_leaks.c)
  target_link_options(${program} PRIVATE ${wrapped} LINKER:--wrap=json_tokener_parse_ex)
endforeach()
tritune_test(stress-failures-host test-stress-failures host)
tritune_test(stress-failures-standin test-stress-failures cuda)
set_tests_properties(stress-failures-standin PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
# They take the longest, so they start first.
set_tests_properties(stress-failures-host stress-failures-standin PROPERTIES COST 100)

tritune_test_program(threads tritune)
tritune_test(stress-threads test-stress-threads host)
