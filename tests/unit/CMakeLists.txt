add_library(unit_common STATIC common.c)
target_include_directories(unit_common PUBLIC .)
target_link_libraries(unit_common PUBLIC rig zlib)

foreach(name wire bad_input signature sizes ptx image compile settings mutation no_memory race
             grid ledger cut match vote limits search)
  tritune_test_program(${name} tritune_objects)
  target_link_libraries(test-unit-${name} PRIVATE unit_common)
  tritune_test(unit-${name} test-unit-${name})
endforeach()
target_sources(test-unit-no_memory PRIVATE ../support/json_leaks.c)
target_link_options(test-unit-no_memory PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign
                    LINKER:--wrap=json_tokener_parse_ex)

# The replay is seeded and reads no clock: at most 149 compiles, and a pick within 1% of the best.
file(GLOB recorded ${PROJECT_SOURCE_DIR}/python/tritune/bench/replay/spaces/*.csv.gz)
tritune_test(unit-shapes bench-shapes 20 quick ${recorded})
set_tests_properties(unit-shapes PROPERTIES PASS_REGULAR_EXPRESSION
                     "in all: 1[0-4][0-9] on average.*later winners: +1\\.00")
