# Each libcuda.so.1 has a folder of its own: beside the programs it would hide a real driver.
function(standin_library target folder)
  add_library(${target} MODULE core.c memory.c kernels.c)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -Wno-unused-parameter -fvisibility=hidden)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()
# Its scan is the host driver's too, and is sanitized there; here that would take most of the time.
set_source_files_properties(kernels.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
standin_library(standin standin)
standin_library(standin-old standin/old)
target_compile_definitions(standin-old PRIVATE STANDIN_CUDA_11)
file(WRITE ${PROJECT_BINARY_DIR}/standin/broken/libcuda.so.1 "")

foreach(name launch context ties tuning)
  tritune_test_program(${name} tritune_static fixture.c)
  target_link_libraries(test-standin-${name} PRIVATE unit_common)
  target_include_directories(test-standin-${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  add_dependencies(test-standin-${name} standin)
  tritune_test(standin-${name} test-standin-${name})
  set_tests_properties(standin-${name} PROPERTIES
                       ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
endforeach()
target_sources(test-standin-launch PRIVATE counted.c)
target_link_options(test-standin-launch PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=pthread_mutex_lock)

# The driver starts once in a process, so each way for that to fail takes a process.
tritune_test_program(start tritune)
target_link_libraries(test-standin-start PRIVATE unit_common)
add_dependencies(test-standin-start standin standin-old)
function(start_test name folder variable message)
  tritune_test(standin-${name} test-standin-start ${message})
  set_tests_properties(standin-${name} PROPERTIES
                       ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/${folder};${variable}")
endfunction()
start_test(no-driver standin/broken "" "no NVIDIA driver: ")
start_test(old-driver standin/old "" "older than CUDA 12: libcuda.so.1 has no cuCtxGetId")
start_test(no-start standin STANDIN_INIT_RESULT=100 "(CUDA_ERROR_NO_DEVICE, 100)")
start_test(no-device standin STANDIN_DEVICES=0 "there is no CUDA device")

find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
find_library(CUDA_STUB cuda HINTS ${CUDA_HEADERS}/.. PATH_SUFFIXES lib64/stubs lib/stubs
             NO_DEFAULT_PATH)
tritune_test_program(declarations ${CMAKE_DL_LIBS})
target_include_directories(test-standin-declarations PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(CUDA_HEADERS)
  target_compile_definitions(test-standin-declarations PRIVATE CUDA_H="${CUDA_HEADERS}/cuda.h")
endif()
if(CUDA_STUB)
  target_compile_definitions(test-standin-declarations PRIVATE CUDA_STUB="${CUDA_STUB}")
endif()
tritune_test(cuda-declarations test-standin-declarations)

find_program(CXX_PROGRAM c++)
if(CUDA_HEADERS AND CXX_PROGRAM)
  tritune_test(cuda-signatures ${CXX_PROGRAM} -std=c++17 -fsyntax-only -Iinclude -Isrc
               "-DCUDA_H=\"${CUDA_HEADERS}/cuda.h\"" tests/standin/signatures.cpp)
else()
  tritune_test(cuda-signatures sh -c "echo skipped: there is no cuda.h or no c++ && exit 77")
endif()
