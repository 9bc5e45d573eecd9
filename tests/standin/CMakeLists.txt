# Each libcuda.so.1 has a folder of its own: beside the programs it would hide a real driver.
function(standin_library target folder)
  add_library(${target} MODULE core.c memory.c kernels.c)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -Wno-unused-parameter -fvisibility=hidden)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()
standin_library(standin standin)
