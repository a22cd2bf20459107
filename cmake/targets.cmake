# Everything that a user runs: the program and the libraries that it loads.
add_custom_target(muster_runtime)
include(${CMAKE_CURRENT_LIST_DIR}/muster_add_plugin.cmake)

# The standard headers take about two seconds to parse, so they are compiled once for all targets.
if(MUSTER_UNITY_BUILD)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(muster_standard_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_precompile_headers(muster_standard_headers PRIVATE
    <algorithm> <array> <charconv> <chrono> <cmath> <deque> <filesystem> <fstream> <functional> <map> <memory>
    <optional> <ranges> <set> <span> <string> <thread> <variant> <vector>)
endif()

function(muster_reuse_standard_headers target)
  if(MUSTER_UNITY_BUILD)
    target_precompile_headers(${target} REUSE_FROM muster_standard_headers)
  endif()
endfunction()

# For a folder whose code runs once in a job, such as a plugin's. Its speed does not matter, and -O1 compiles a fifth
# faster.
function(muster_optimise_lightly)
  add_compile_options($<$<CONFIG:Release>:-O1>)
endfunction()

# The floors of the tree. A folder may use its own top-level folder and the floors below, and nothing beside or above.
set(MUSTER_FLOOR_cli 3)
set(MUSTER_FLOOR_frameworks 2)
set(MUSTER_FLOOR_page 2)
set(MUSTER_FLOOR_rehearsal 2)
set(MUSTER_FLOOR_sinks 2)
set(MUSTER_FLOOR_trainer 2)
set(MUSTER_FLOOR_core 1)
set(MUSTER_FLOOR_kernels 0)

function(_muster_check_use name top used)
  if(NOT TARGET muster_${used})
    message(FATAL_ERROR "${name} may use only the components that are defined before it, and ${used} is not one")
  endif()
  get_target_property(used_top muster_${used} MUSTER_TOP_FOLDER)
  if(NOT used_top STREQUAL top AND NOT MUSTER_FLOOR_${used_top} LESS MUSTER_FLOOR_${top})
    message(FATAL_ERROR "${top}/ may not use ${used_top}/, which is not below it; see docs/architecture.md")
  endif()
endfunction()

# muster_add_component(FOLDER SOURCES file... [USES component...] [LINKS library...])
#
# Makes a static library of a folder, such as muster_trainer_tables of trainer/tables, or muster_base of core/base.
# FOLDER is also how its headers are included. They are reached through a link in the build folder, which only the
# components that list it under USES have on their include path. So a use that is not declared fails to compile, and
# one that points up or makes a cycle cannot be declared.
function(muster_add_component folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LINKS")
  string(REPLACE "/" "_" name ${folder})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME top)
  set(source ${PROJECT_SOURCE_DIR}/${folder})
  if(top STREQUAL "core")
    set(source ${PROJECT_SOURCE_DIR}/core/${folder})
  endif()

  set(view ${PROJECT_BINARY_DIR}/views/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${source} ${view}/${folder} SYMBOLIC)

  list(TRANSFORM arg_SOURCES PREPEND ${source}/)
  add_library(muster_${name} STATIC ${arg_SOURCES})
  muster_reuse_standard_headers(muster_${name})
  set_target_properties(muster_${name} PROPERTIES MUSTER_TOP_FOLDER ${top})
  target_include_directories(muster_${name} PUBLIC ${view})
  target_link_libraries(muster_${name} PUBLIC muster_headers PRIVATE ${arg_LINKS})
  foreach(used IN LISTS arg_USES)
    string(REPLACE "/" "_" used ${used})
    _muster_check_use(${folder} ${top} ${used})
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
