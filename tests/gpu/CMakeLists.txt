tritune_test_program(calls tritune)
target_link_libraries(test-gpu-calls PRIVATE ${CMAKE_DL_LIBS})
tritune_test(gpu-calls-cuda test-gpu-calls cuda)

tritune_test_program(matmul tritune)
target_link_libraries(test-gpu-matmul PRIVATE ${CMAKE_DL_LIBS})
tritune_test(gpu-matmul-cuda test-gpu-matmul cuda)
