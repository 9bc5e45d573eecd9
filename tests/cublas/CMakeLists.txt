set(standins ${PROJECT_BINARY_DIR}/standin)
add_library(standin-lt MODULE standin_lt.c)
target_include_directories(standin-lt PRIVATE ../standin ../support ${PROJECT_SOURCE_DIR}/include
                                              ${PROJECT_SOURCE_DIR}/src)
target_compile_options(standin-lt PRIVATE -Wno-unused-parameter)
target_link_libraries(standin-lt PRIVATE ${CMAKE_DL_LIBS} m)
# Once loaded it answers to another name than PyTorch's copy, so that a process can hold both.
target_link_options(standin-lt PRIVATE LINKER:-soname,libcublasLt.so.11)
set_target_properties(standin-lt PROPERTIES OUTPUT_NAME cublasLt SUFFIX .so.13
                                            LIBRARY_OUTPUT_DIRECTORY ${standins})
foreach(version 11 12 13)
  file(WRITE ${standins}/no-cublas/libcublasLt.so.${version} "")
endforeach()

tritune_test_program(plumbing tritune_objects ../standin/fixture.c)
target_link_libraries(test-cublas-plumbing PRIVATE unit_common)
target_include_directories(test-cublas-plumbing PRIVATE ../standin)
target_compile_definitions(test-cublas-plumbing PRIVATE STANDIN_LT="$<TARGET_FILE:standin-lt>")
add_dependencies(test-cublas-plumbing standin standin-lt)
tritune_test(cublas-plumbing test-cublas-plumbing)
set_tests_properties(cublas-plumbing PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${standins}/no-cublas:${standins})
tritune_test(cublas-products test-gpu-matmul cuda "products_*")
set_tests_properties(cublas-products PROPERTIES
                     ENVIRONMENT "LD_LIBRARY_PATH=${standins};TRITUNE_ISOLATE=0")

tritune_test_program(library tritune_objects)
tritune_test(cublas-library test-cublas-library)

find_path(CUBLAS_HEADERS cublasLt.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include)
find_program(CXX_PROGRAM c++)
if(CUBLAS_HEADERS AND CXX_PROGRAM)
  tritune_test(cublas-signatures ${CXX_PROGRAM} -std=c++17 -fsyntax-only -Iinclude -Isrc
               -isystem ${CUBLAS_HEADERS} tests/cublas/signatures.cpp)
else()
  tritune_test(cublas-signatures sh -c "echo skipped: there is no cublasLt.h or no c++ && exit 77")
endif()
