# The small libraries are linked from their archives, so that the result needs only libc.
function(tritune_archive target library header package)
  find_library(${target}_ARCHIVE lib${library}.a)
  find_path(${target}_HEADERS ${header})
  if(NOT ${target}_ARCHIVE OR NOT ${target}_HEADERS)
    message(FATAL_ERROR "lib${library}.a or ${header} is missing: install ${package}")
  endif()
  add_library(${target} STATIC IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${${target}_ARCHIVE}
                                             INTERFACE_INCLUDE_DIRECTORIES ${${target}_HEADERS})
endfunction()

tritune_archive(zlib z zlib.h zlib1g-dev)
tritune_archive(xxhash xxhash xxhash.h libxxhash-dev)
tritune_archive(json_c json-c json-c/json.h libjson-c-dev)
tritune_archive(protobuf_c protobuf-c protobuf-c/protobuf-c.h libprotobuf-c-dev)
find_program(PROTOC_C protoc-c REQUIRED)
find_package(Threads REQUIRED)
