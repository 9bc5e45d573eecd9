tritune_test_program(calls tritune)
target_link_libraries(test-gpu-calls PRIVATE ${CMAKE_DL_LIBS})
tritune_test(gpu-calls-cuda test-gpu-calls cuda)
