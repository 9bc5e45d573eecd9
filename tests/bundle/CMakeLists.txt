tritune_test_program(format tritune support.c)
tritune_test_program(launch tritune support.c)
tritune_test_program(standin tritune_static support.c ../standin/fixture.c ../standin/counted.c)
foreach(name format launch standin)
  target_link_libraries(test-bundle-${name} PRIVATE unit_common ${CMAKE_DL_LIBS})
endforeach()
target_include_directories(test-bundle-standin PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(test-bundle-standin PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=pthread_mutex_lock)
add_dependencies(test-bundle-standin standin)

tritune_test(bundle-format test-bundle-format)
tritune_test(bundle-launch-host test-bundle-launch host)
tritune_test(bundle-launch-cuda test-bundle-launch cuda)
tritune_test(bundle-standin test-bundle-standin)
tritune_test(bundle-benchmark bench-bundle 3)
set_tests_properties(bundle-standin bundle-benchmark PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
