# The extension is built only for the wheel, where it lies beside the library. A build with tests
# declares it too, so that clang-tidy has its flags.
if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
elseif(TRITUNE_TESTS)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python_FOUND)
  return()
endif()

add_library(_native MODULE
  native/backend.c native/call.c native/convert.c native/dispatch.c native/dlpack.c
  native/framework.c native/grid.c native/kernel.c native/module.c native/plan.c native/route.c
  native/scan.c native/settings.c native/variant.c native/xla.c)
target_compile_options(_native PRIVATE -fno-plt)
target_link_libraries(_native PRIVATE tritune Python::Module m)
set_target_properties(_native PROPERTIES
  PREFIX "" SUFFIX ".abi3.so" C_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN")
if(SKBUILD)
  set_target_properties(_native PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  install(TARGETS _native LIBRARY DESTINATION tritune)
else()
  set_target_properties(_native PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
