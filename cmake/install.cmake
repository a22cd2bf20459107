# The installed tree is laid out as the build folder is. It is always `lib`, since Muster finds its parts relative to
# itself. The loadable libraries install themselves: see muster_add_module.
include(CMakePackageConfigHelpers)

if(SKBUILD)
  # In a wheel, pip puts this into the environment's bin folder, and the rest beside that.
  install(TARGETS muster RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS muster RUNTIME DESTINATION bin)
endif()
install(TARGETS muster_library muster_headers EXPORT muster-targets LIBRARY DESTINATION lib)
install(FILES docs/muster.1 DESTINATION share/man/man1)
install(DIRECTORY core/include/muster DESTINATION include)
install(EXPORT muster-targets NAMESPACE muster:: DESTINATION lib/cmake/muster)
write_basic_package_version_file(muster-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/muster-config.cmake cmake/muster_add_plugin.cmake ${PROJECT_BINARY_DIR}/muster-config-version.cmake
  DESTINATION lib/cmake/muster)
