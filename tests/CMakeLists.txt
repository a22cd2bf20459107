find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

function(muster_add_unit_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE muster_cli GTest::gmock GTest::gtest_main rapidcheck)
  target_compile_options(${name} PRIVATE -O1)
  target_include_directories(${name} PRIVATE unit)
  set_target_properties(${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 4)  # For both cores.
  target_compile_definitions(${name} PRIVATE MUSTER_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  add_dependencies(${name} muster_runtime)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 TIMEOUT 600)
endfunction()

muster_add_unit_tests(unit_tests
  unit/cli/options_test.cpp
  unit/core/blame_test.cpp unit/core/errors_test.cpp
  unit/core/formats_test.cpp unit/core/launch_matcher_test.cpp unit/core/process_test.cpp unit/core/protocol_test.cpp
  unit/core/recovery_test.cpp unit/core/round_lifecycle_test.cpp unit/core/session_test.cpp unit/core/simulation.cpp
  unit/core/launcher_arbiter_test.cpp unit/core/round_judge_test.cpp unit/core/transport_test.cpp
  unit/core/admission_test.cpp unit/core/records_test.cpp unit/core/stop_test.cpp unit/core/worlds_test.cpp
  unit/core/fitness_test.cpp unit/core/silence_test.cpp unit/core/trouble_test.cpp unit/core/scheduling_test.cpp
  unit/core/preflight_test.cpp unit/core/mpi_world_test.cpp
  unit/frameworks/launchers_test.cpp unit/frameworks/plans_test.cpp
  unit/plugins/plugins_test.cpp ../plugins/slurm/node_lists.cpp
  unit/plugins/batch_script_test.cpp ../plugins/slurm/options.cpp ../plugins/slurm/script.cpp
  unit/rehearsal/job_files_test.cpp unit/rehearsal/platform_model_test.cpp
  unit/trainer/tables_test.cpp unit/trainer/training_test.cpp)
target_include_directories(unit_tests PRIVATE ../plugins)
# By themselves, since they also travel in the GPU bundle.
muster_add_unit_tests(kernel_tests unit/kernels/kernels_test.cpp)
# The products of lesser processors.
foreach(isa AVX2 SSE41)
  add_test(NAME DenseLayers.${isa} COMMAND kernel_tests --gtest_filter=*DenseLayers/cpu_fp32)
  set_tests_properties(DenseLayers.${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa} TIMEOUT 600)
endforeach()

# The CUDA backend's own code, with no GPU behind it.
if(MUSTER_HAS_CUDA)
  find_package(Boost REQUIRED COMPONENTS context)
  add_library(cuda_stand_in MODULE
    stand_in/cublas_lt.cpp stand_in/device.cpp stand_in/exports.cpp stand_in/grid.cpp stand_in/hardware.cpp
    stand_in/memory.cpp stand_in/nccl.cpp stand_in/peers.cpp stand_in/scheduler.cpp stand_in/streams.cpp)
  target_link_libraries(cuda_stand_in PRIVATE muster_cuda_host muster_base Boost::context)
  set_source_files_properties(stand_in/cublas_lt.cpp PROPERTIES COMPILE_OPTIONS -O3)
  set_source_files_properties(stand_in/grid.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # It redefines CUDA's keywords.
  target_link_options(cuda_stand_in PRIVATE LINKER:-z,defs LINKER:-Bsymbolic)
  set_target_properties(cuda_stand_in PROPERTIES PREFIX "" OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY stand_in)
  add_dependencies(kernel_tests cuda_stand_in)
endif()

# These are built outside the tree. Here they are only compiled, so that they are linted.
add_library(outside_programs OBJECT
  ../bench/mpi_allreduce.c ../bench/peak.c ../examples/embed/main.cpp ../examples/plugins/acme.cpp
  ../examples/plugins/indexed_job.c ../examples/two_jobs/main.cpp)
set_target_properties(outside_programs PROPERTIES UNITY_BUILD OFF)
target_link_libraries(outside_programs PRIVATE muster_headers PkgConfig::OPENMPI)
if(MUSTER_HAS_CUDA)
  target_sources(outside_programs PRIVATE ../examples/own_kernel/main.cpp)
  target_include_directories(outside_programs SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# Programs and plugins for the tests in e2e/.
add_executable(mpi_world programs/mpi_world.c)
target_link_libraries(mpi_world PRIVATE PkgConfig::OPENMPI)

add_executable(kernel_times programs/kernel_times.cpp)
target_link_libraries(kernel_times PRIVATE muster_trainer_model)

add_executable(training_probe programs/training_probe.cpp)
target_link_libraries(training_probe PRIVATE muster_trainer_loop)

foreach(program embedder job_handle own_gpu_calls)
  add_executable(${program} programs/${program}.cpp)
  target_link_libraries(${program} PRIVATE muster::muster ${CMAKE_DL_LIBS})
endforeach()

add_executable(host_program programs/host_program.cpp)
target_link_libraries(host_program PRIVATE muster_worker PkgConfig::OPENMPI OpenMP::OpenMP_CXX)
target_compile_definitions(host_program PRIVATE OMPI_SKIP_MPICXX)

add_library(bucket_mount MODULE programs/bucket_mount.c)
add_library(nvml_stub MODULE programs/nvml_stub.c)
add_library(slow_epochs MODULE programs/slow_epochs.c)

foreach(flaw NONE OTHER_ABI SHORT_TABLE MISSING_SYMBOL IMPOSSIBLE_JOB CRASH HANG NO_SCORE GREEDY WRONG_INDEX TWO_LEADERS
             FIXED_LEADER)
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
