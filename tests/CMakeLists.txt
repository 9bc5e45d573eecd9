find_library(CMOCKA cmocka REQUIRED)
# A copy beside the programs, so that they run on a machine that lacks it.
get_filename_component(cmocka_file ${CMOCKA} REALPATH)
configure_file(${cmocka_file} ${PROJECT_BINARY_DIR}/lib/libcmocka.so.0 COPYONLY)
set(CMAKE_BUILD_RPATH "$ORIGIN/lib")

add_library(rig STATIC support/rig.c)
target_include_directories(rig PUBLIC support ${PROJECT_SOURCE_DIR}/include)
target_compile_options(rig PUBLIC -Wno-unused-parameter) # cmocka's `state`
target_link_libraries(rig PUBLIC ${CMOCKA} Threads::Threads m)

# Registers a command as a test that runs in the repository's root.
function(tritune_test name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

# Builds test-FOLDER-NAME from NAME.c, against `tritune` or, to reach inside, `tritune_objects`.
function(tritune_test_program name library)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  add_executable(test-${folder}-${name} ${name}.c ${ARGN})
  target_link_libraries(test-${folder}-${name} PRIVATE rig ${library})
  add_dependencies(test-${folder}-${name} tritune-worker)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
  get_filename_component(folder ${file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

tritune_test(committed-ptx scripts/make-ptx --check)
