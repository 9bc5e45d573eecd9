cmake_minimum_required(VERSION 3.18)
project(outside LANGUAGES C)

find_package(tritune 0.1 REQUIRED)
add_executable(shared main.c)
target_link_libraries(shared PRIVATE tritune::tritune)
add_executable(static main.c)
target_link_libraries(static PRIVATE tritune::tritune_static)
