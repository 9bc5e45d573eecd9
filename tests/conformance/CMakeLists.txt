# One suite, run on every driver; a driver that has no device here is skipped.
foreach(name launch checks mixtures data tolerance choice worker xla)
  tritune_test_program(${name} tritune)
  foreach(driver host cuda)
    tritune_test(conformance-${name}-${driver} test-conformance-${name} ${driver})
  endforeach()
endforeach()
set_target_properties(test-conformance-xla PROPERTIES ENABLE_EXPORTS ON)
