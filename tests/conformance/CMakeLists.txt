# One suite, run on every driver; a driver that has no device here is skipped.
set(conformance_programs launch checks evidence mixtures data memory tolerance choice effort control
                         search background worker xla CACHE INTERNAL "")
foreach(name ${conformance_programs})
  tritune_test_program(${name} tritune)
  foreach(driver host cuda)
    tritune_test(conformance-${name}-${driver} test-conformance-${name} ${driver})
  endforeach()
endforeach()
set_target_properties(test-conformance-xla PROPERTIES ENABLE_EXPORTS ON)
