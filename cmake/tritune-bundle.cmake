# tritune_add_bundle(NAME FILE...)
#
# Makes the object library NAME, which holds the bundles in those files and offers the header NAME.h.
# Link a target to it, and to tritune::tritune or tritune::tritune_static.
function(tritune_add_bundle name)
  if(NOT ARGN)
    message(FATAL_ERROR "tritune_add_bundle(${name}) needs at least one bundle file")
  endif()
  set(files "")
  foreach(file IN LISTS ARGN)
    get_filename_component(file "${file}" ABSOLUTE)
    list(APPEND files "${file}")
  endforeach()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}-bundle")
  set(source "${folder}/${name}.cpp")
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${folder}/${name}.c")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${folder}/${name}.h" "${source}"
    COMMAND tritune::cli bundle embed --name ${name} --header "${folder}/${name}.h"
            --source "${source}" ${files}
    DEPENDS tritune::cli ${files}
    VERBATIM)
  add_library(${name} OBJECT "${source}" "${folder}/${name}.h")
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${name} PUBLIC "${folder}"
                             "$<TARGET_PROPERTY:tritune::tritune,INTERFACE_INCLUDE_DIRECTORIES>")
endfunction()
