add_library(fuzz_common OBJECT EXCLUDE_FROM_ALL fuzz.c messages.c dry.c)
target_link_libraries(fuzz_common PUBLIC tritune_objects)
target_include_directories(fuzz_common PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/cli)
target_compile_options(fuzz_common PUBLIC -Wno-unused-parameter)
target_link_options(fuzz_common INTERFACE -fsanitize=fuzzer
                    LINKER:--wrap=dlopen,--wrap=tt_file_read,--wrap=tt_process_wait
                    LINKER:--wrap=tt_process_start,--wrap=tt_process_start_tethered)

# Other builds only tell clang-tidy how to read the targets.
if(NOT TRITUNE_SANITIZE MATCHES fuzzer)
  file(GLOB targets *.c)
  target_sources(fuzz_common PRIVATE ${targets})
  return()
endif()

# Builds fuzz-NAME from NAME.c and the files of the command that follow.
add_custom_target(fuzzers)
function(fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/cli/)
  add_executable(fuzz-${name} ${name}.c ${ARGN})
  target_link_libraries(fuzz-${name} PRIVATE fuzz_common tritune_objects)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

foreach(name bundle call state image ptxas capture request reply)
  fuzzer(${name})
endforeach()
fuzzer(npy array.c console.c files.c npy.c text.c)
fuzzer(record console.c files.c html.c html_search.c html_sizes.c
       importance.c record.c search.c table.c text.c)
target_link_options(fuzz-reply PRIVATE LINKER:--wrap=tt_send)
