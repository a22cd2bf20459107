# Everything that a user runs: the program and the libraries that it loads.
add_custom_target(product)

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

# A library that is loaded at run time from lib/muster/FILE.so, and exports ENTRY alone.
function(muster_add_module target file entry)
  add_library(${target} MODULE ${ARGN})
  # Hidden visibility alone would still let the standard library's instantiations out.
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${entry}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")  # clang leaves the sanitizers' symbols to the program.
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  target_link_libraries(${target} PRIVATE muster_headers)
  add_dependencies(product ${target})
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/muster/${folder})
endfunction()

function(muster_add_plugin name)
  muster_add_module(muster_plugin_${name} plugins/${name} muster_plugin_v1 ${ARGN})
endfunction()
