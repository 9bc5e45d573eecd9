if(SKBUILD)
  return()
endif()

function(tritune_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tritune)
endfunction()

tritune_example(tune_in_c tune_in_c/main.c)
tritune_example(launch_exported launch_exported.c)
tritune_example(demo-host-call demo/host_call.c)
tritune_example(demo-search demo/search.c demo/search_cuda.c demo/search_host.c)
add_subdirectory(server)
