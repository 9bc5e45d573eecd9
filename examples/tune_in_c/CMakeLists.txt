# A project of its own, which uses an installed tritune:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(tune_in_c LANGUAGES C)

find_package(tritune REQUIRED)
add_executable(tune_in_c main.c)
target_link_libraries(tune_in_c PRIVATE tritune::tritune)
