# find_package(muster) gives muster::muster, muster::headers and muster_add_plugin().
include(${CMAKE_CURRENT_LIST_DIR}/muster-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/muster_add_plugin.cmake)
