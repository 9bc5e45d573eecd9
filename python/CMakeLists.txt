# The extension is built only for the wheel, where it lies beside the library. A build with tests
# declares it too, so that clang-tidy has its flags.
if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  if(Python_SOABI MATCHES "^cpython-[0-9]+t")
    message(FATAL_ERROR "tritune needs a Python with the GIL, and this one is free-threaded")
  endif()
elseif(TRITUNE_TESTS)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python_FOUND)
  return()
endif()

add_library(_native MODULE
  native/module.c
  native/bindings/backend.c native/bindings/background.c native/bindings/bundle.c
  native/bindings/call.c native/bindings/callbacks.c
  native/bindings/convert.c native/bindings/dlpack.c native/bindings/kernel.c
  native/bindings/search.c native/bindings/settings.c native/bindings/xla.c
  native/dispatch/argument_map.c native/dispatch/buckets.c native/dispatch/config.c
  native/dispatch/dicts.c
  native/dispatch/dispatcher.c native/dispatch/framework.c native/dispatch/grid.c
  native/dispatch/relaunch.c native/dispatch/scan.c native/dispatch/variant.c
  # The library does not export these, which need nothing else of it.
  ${PROJECT_SOURCE_DIR}/src/base/buckets.c ${PROJECT_SOURCE_DIR}/src/base/limits.c
  ${PROJECT_SOURCE_DIR}/src/launch/grid.c)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(_native PRIVATE -fno-plt)
target_link_libraries(_native PRIVATE tritune Python::Module m)
set_target_properties(_native PROPERTIES
  PREFIX "" SUFFIX ".abi3.so" C_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN")
if(SKBUILD)
  set_target_properties(_native PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  install(TARGETS _native LIBRARY DESTINATION tritune)
  install(FILES tritune.pth DESTINATION .)
else()
  set_target_properties(_native PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
