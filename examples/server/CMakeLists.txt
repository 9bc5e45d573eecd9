# It is part of tritune's build, and also a project of its own, which uses an installed tritune:
#   python export.py bundles
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX -DSERVER_BUNDLES=$PWD/bundles && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(server LANGUAGES C)
set(CMAKE_C_STANDARD 11)
set(SERVER_BUNDLES "" CACHE PATH "Where export.py wrote its bundles; without it, the host runs them")

if(NOT TARGET tritune::tritune)
  find_package(tritune REQUIRED)
endif()
find_package(Threads REQUIRED)
add_library(server-cuda OBJECT device_cuda.c)
add_library(server-host OBJECT device_host.c)

if(SERVER_BUNDLES)
  add_compile_definitions(WIDTH=2048)
  set(device server-cuda)
  tritune_add_bundle(model ${SERVER_BUNDLES}/matmul.bundle ${SERVER_BUNDLES}/norm.bundle)
else()
  add_compile_definitions(WIDTH=16)
  set(device server-host)
  add_executable(server-host-bundle host_bundle.c)
  target_link_libraries(server-host-bundle PRIVATE tritune::tritune)
  add_custom_command(OUTPUT host.bundle COMMAND server-host-bundle host.bundle
                     DEPENDS server-host-bundle)
  tritune_add_bundle(model ${CMAKE_CURRENT_BINARY_DIR}/host.bundle)
endif()

add_executable(server server.c)
target_link_libraries(server PRIVATE model tritune::tritune ${device} Threads::Threads
                      ${CMAKE_DL_LIBS} m)
