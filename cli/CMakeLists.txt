muster_optimise_lightly()

muster_add_component(cli
  SOURCES attach.cpp bench.cpp check.cpp commands.cpp completion.cpp data_options.cpp doctor.cpp emulate.cpp help.cpp inspect.cpp
          job_command.cpp job_options.cpp launcher.cpp option_check.cpp options.cpp platform_options.cpp plugins.cpp
          predict.cpp recovery_options.cpp reference.cpp report.cpp run.cpp status.cpp train.cpp
  USES frameworks job page platform probes rehearsal sinks trainer/loop worker
  LINKS Boost::program_options)

add_executable(muster main.cpp)
target_link_libraries(muster PRIVATE muster_cli)
set_target_properties(muster PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(muster_runtime muster)
