# The extension is built only for the wheel, where it lies beside the library.
if(NOT SKBUILD)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
add_library(_native MODULE
  native/backend.c native/call.c native/convert.c native/dispatch.c native/dlpack.c
  native/framework.c native/kernel.c native/module.c native/plan.c native/scan.c native/settings.c)
target_link_libraries(_native PRIVATE tritune Python::Module m)
set_target_properties(_native PROPERTIES
  PREFIX "" SUFFIX ".abi3.so" C_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN")
install(TARGETS _native LIBRARY DESTINATION tritune)
