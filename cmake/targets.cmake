# Everything that a user runs: the program and the libraries that it loads.
add_custom_target(muster_runtime)
include(${CMAKE_CURRENT_LIST_DIR}/muster_add_plugin.cmake)

# A folder of core/ as a static library. Its headers are visible only to the targets that list it under USES,
# and it can list only those defined before it, so a cycle between folders fails the build.
function(muster_add_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LINKS")
  set(view ${PROJECT_BINARY_DIR}/views/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${view}/${name} SYMBOLIC)
  list(TRANSFORM arg_SOURCES PREPEND ${name}/)
  add_library(muster_${name} STATIC ${arg_SOURCES})
  target_include_directories(muster_${name} PUBLIC ${view})
  target_link_libraries(muster_${name} PUBLIC muster_headers PRIVATE ${arg_LINKS})
  foreach(used IN LISTS arg_USES)
    if(NOT TARGET muster_${used})
      message(FATAL_ERROR "${name} may use only the components above it, and ${used} is not one")
    endif()
    target_link_libraries(muster_${name} PUBLIC muster_${used})
  endforeach()
endfunction()

# A library that is loaded at run time from lib/muster/FILE.so.
function(muster_add_module target file entry)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  _muster_add_loadable(${target} ${PROJECT_BINARY_DIR}/lib/muster/${folder} ${name} ${entry} ${ARGN})
  add_dependencies(muster_runtime ${target})
  install(TARGETS ${target} LIBRARY DESTINATION lib/muster/${folder})
endfunction()
