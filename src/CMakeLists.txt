set(generated ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT wire.pb-c.c wire.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} wire.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/call
  DEPENDS call/wire.proto)

file(READ driver/cuda_kernels.ptx ptx)
string(REPLACE "\"" "\\\"" ptx "${ptx}")
string(REPLACE "\n" "\\n\"\n\"" ptx "${ptx}")
file(READ driver/cuda_kernels.fatbin code HEX)
string(REGEX REPLACE "(..)" "0x\\1," code "${code}")
file(GENERATE OUTPUT cuda_kernels.c CONTENT "const char tt_cuda_kernels[] = \"${ptx}\";
_Alignas(16) const unsigned char tt_cuda_machine_code[] = {${code}};\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             driver/cuda_kernels.ptx driver/cuda_kernels.fatbin)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "_main\\.c$")
add_library(tritune_objects OBJECT ${sources} wire.pb-c.c ${generated}/cuda_kernels.c)
target_include_directories(tritune_objects PUBLIC ../include . ${generated})
target_compile_options(tritune_objects PRIVATE -fno-semantic-interposition)
if(TRITUNE_SANITIZE)
  target_compile_definitions(tritune_objects PUBLIC TT_ASSERTS)
endif()
set(archives protobuf_c json_c zlib xxhash)
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_libraries(tritune_objects PUBLIC ${archives} ${system_libraries})
set(worker_dir ${CMAKE_INSTALL_LIBEXECDIR}/tritune)
file(RELATIVE_PATH worker_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_LIBEXECDIR}/tritune)
set_source_files_properties(worker/worker.c PROPERTIES COMPILE_DEFINITIONS
  "TT_WORKER_FROM_LIBRARY=\"${worker_from_library}\";TT_WORKER_INSTALLED=\"${CMAKE_INSTALL_FULL_LIBEXECDIR}/tritune\"")

add_executable(tritune-worker worker/worker_main.c)
target_link_libraries(tritune-worker PRIVATE tritune_objects)

add_library(tritune SHARED $<TARGET_OBJECTS:tritune_objects>)
target_link_libraries(tritune PRIVATE ${archives} ${system_libraries})
target_link_options(tritune PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete)

# The static library is one object that holds its dependencies and exports only the API, so that it
# neither needs nor clashes with the program's own zlib or protobuf.
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
add_custom_command(
  OUTPUT tritune.o
  COMMAND ${CMAKE_LINKER} -r -o tritune.o $<TARGET_OBJECTS:tritune_objects> ${archive_files}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tritune_* tritune.o
  DEPENDS tritune_objects $<TARGET_OBJECTS:tritune_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(tritune_static STATIC ${generated}/tritune.o)
target_link_libraries(tritune_static INTERFACE ${system_libraries})
set_target_properties(tritune_static PROPERTIES OUTPUT_NAME tritune LINKER_LANGUAGE C)

foreach(library tritune tritune_static)
  add_dependencies(${library} tritune-worker)
  add_library(tritune::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
set_target_properties(tritune PROPERTIES SOVERSION 0)

if(SKBUILD)
  install(TARGETS tritune LIBRARY DESTINATION tritune NAMELINK_SKIP)
  install(TARGETS tritune-worker RUNTIME DESTINATION tritune)
else()
  include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
endif()
