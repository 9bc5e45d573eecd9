tritune_test_program(reuse tritune support.c)
foreach(driver host cuda)
  tritune_test(store-reuse-${driver} test-store-reuse ${driver})
endforeach()

# These fork, which a process that has opened a GPU cannot do.
foreach(name verdicts files upkeep capture batch shards)
  tritune_test_program(${name} tritune support.c)
  tritune_test(store-${name} test-store-${name} host)
endforeach()
