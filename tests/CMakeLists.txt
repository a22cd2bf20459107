find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_executable(unit_tests
  unit/formats_test.cpp unit/job_files_test.cpp unit/kernels_test.cpp unit/plugins_test.cpp unit/process_test.cpp
  unit/protocol_test.cpp unit/simulation.cpp unit/training_test.cpp)
target_link_libraries(unit_tests PRIVATE muster_cli GTest::gmock GTest::gtest_main rapidcheck)
target_compile_options(unit_tests PRIVATE -O1)
target_compile_definitions(unit_tests PRIVATE MUSTER_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
add_dependencies(unit_tests product)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 TIMEOUT 600)

# Programs and plugins for the tests in e2e/.
add_executable(mpi_world programs/mpi_world.c)
target_link_libraries(mpi_world PRIVATE PkgConfig::OPENMPI)

add_executable(training_probe programs/training_probe.cpp)
target_link_libraries(training_probe PRIVATE muster_train)

add_library(bucket_mount MODULE programs/bucket_mount.c)

foreach(flaw NONE OTHER_ABI SHORT_TABLE MISSING_SYMBOL IMPOSSIBLE_JOB)
  add_library(plugin_${flaw} MODULE programs/test_plugin.c)
  target_compile_definitions(plugin_${flaw} PRIVATE FLAW_${flaw})
  target_link_libraries(plugin_${flaw} PRIVATE muster_headers)
  set_target_properties(plugin_${flaw} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY plugins/${flaw})
endforeach()

# tools/fuzz.sh links these with libFuzzer. Other builds only compile them, so that they cannot rot.
foreach(fuzzer wire_fuzzer environment_fuzzer)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES "fuzzer-no-link")
    add_executable(${fuzzer} fuzz/${fuzzer}.cpp)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${fuzzer} OBJECT fuzz/${fuzzer}.cpp)
  endif()
  target_link_libraries(${fuzzer} PRIVATE muster_rendezvous muster_platform)
endforeach()
