tritune_test_program(hsaco tritune)
target_link_libraries(test-hip-hsaco PRIVATE unit_common)
tritune_test(hip-hsaco test-hip-hsaco)

tritune_test_program(runtime tritune)
target_link_libraries(test-hip-runtime PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(test-hip-runtime PRIVATE ${PROJECT_SOURCE_DIR}/src)
tritune_test(hip-runtime test-hip-runtime)

find_path(HIP_HEADERS hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
find_program(CXX_PROGRAM c++)
if(NOT HIP_HEADERS OR NOT CXX_PROGRAM)
  tritune_test(hip-declarations sh -c "echo skipped: there are no HIP headers or no c++ && exit 77")
  return()
endif()
tritune_test(hip-declarations tests/hip/check-declarations ${HIP_HEADERS})

# In a folder of its own: beside the programs it would hide a real runtime.
add_library(forward MODULE forward.c)
target_include_directories(forward PRIVATE ../standin ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src SYSTEM PRIVATE ${HIP_HEADERS})
target_compile_definitions(forward PRIVATE __HIP_PLATFORM_AMD__)
target_compile_options(forward PRIVATE -Wno-unused-parameter)
target_link_libraries(forward PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(forward PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7
                                         LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/forward)
target_link_options(forward PRIVATE LINKER:-soname,libamdhip64.so.7)

tritune_test_program(driver tritune_objects)
target_link_libraries(test-hip-driver PRIVATE unit_common)
target_include_directories(test-hip-driver PRIVATE ../standin)
add_dependencies(test-hip-driver forward standin)
tritune_test(hip-driver test-hip-driver)
set_tests_properties(hip-driver PROPERTIES ENVIRONMENT
                     LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/forward:${PROJECT_BINARY_DIR}/standin)

foreach(name ${conformance_programs})
  tritune_test(conformance-${name}-hip test-conformance-${name} hip)
  set_tests_properties(conformance-${name}-hip PROPERTIES ENVIRONMENT
                       LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/forward:$ENV{LD_LIBRARY_PATH})
endforeach()
