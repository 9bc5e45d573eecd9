# Provides tritune::tritune (shared), tritune::tritune_static, the command as tritune::cli, and the
# function tritune_add_bundle.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tritune-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tritune-bundle.cmake)
