# Installed with the package, so that plugins inside and outside the tree are built alike.

# A library that is loaded at run time, as FOLDER/NAME.so, and exports ENTRY alone.
function(_muster_add_loadable target folder name entry)
  add_library(${target} MODULE ${ARGN})
  # Hidden visibility alone would still let the standard library's instantiations out.
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${entry}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  if(NOT "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}" MATCHES "-fsanitize")  # clang leaves those symbols to the program.
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder}
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# muster_add_plugin(NAME SOURCE...) makes the target NAME, which builds plugins/NAME.so in the current binary folder.
function(muster_add_plugin name)
  _muster_add_loadable(${name} ${CMAKE_CURRENT_BINARY_DIR}/plugins ${name} muster_plugin_v1 ${ARGN})
  target_link_libraries(${name} PRIVATE muster::headers)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CXX IN_LIST languages)
    target_compile_features(${name} PRIVATE cxx_std_20)
  endif()
endfunction()
