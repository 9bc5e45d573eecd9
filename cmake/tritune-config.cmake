# Provides tritune::tritune (shared) and tritune::tritune_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tritune-targets.cmake)
