add_library(muster_headers INTERFACE)
add_library(muster::headers ALIAS muster_headers)
target_include_directories(muster_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(muster_headers PROPERTIES EXPORT_NAME headers)

muster_add_component(base
  SOURCES environment.cpp files.cpp format.cpp library.cpp parse_json.cpp secrets.cpp words.cpp
  LINKS Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(muster_base PRIVATE BOOST_DLL_USE_STD_FS)


muster_add_component(topology SOURCES document.cpp roster.cpp USES base)

muster_add_component(io SOURCES event_loop.cpp network.cpp stream.cpp tcp.cpp USES base LINKS Boost::headers Threads::Threads)

muster_add_component(process
  SOURCES capture.cpp cgroup.cpp child.cpp gpus.cpp init.cpp lines.cpp nccl_conf.cpp output.cpp process_tree.cpp
          resources.cpp spawn.cpp supervisor.cpp
  USES io)

muster_add_component(platform SOURCES packed_args.cpp platforms.cpp plugin.cpp USES topology LINKS ${SODIUM_LIBRARY})

muster_add_component(rendezvous
  SOURCES coordinator.cpp follower_transport.cpp gathers.cpp handshake.cpp leader_transport.cpp participant.cpp seating.cpp
          versions.cpp
  USES topology io
  LINKS ${SODIUM_LIBRARY})

muster_add_component(frameworks
  SOURCES dask.cpp jax.cpp launchers.cpp mpi.cpp plan.cpp tensorflow.cpp variables.cpp
  USES topology)

muster_add_component(mpi_host SOURCES mpi_world.cpp pmi1_server.cpp pmix_server.cpp USES topology io)
muster_add_module(muster_pmix_host pmix_host muster_pmix_v1 mpi_host/pmix_module.cpp)
target_include_directories(muster_pmix_host PRIVATE ${PROJECT_BINARY_DIR}/views/mpi_host)
target_include_directories(muster_pmix_host SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
target_link_libraries(muster_pmix_host PRIVATE ${PMIX_LIBRARY})

muster_add_component(diagnose
  SOURCES check_cuda.cpp check_horovod.cpp check_libraries.cpp check_machine.cpp check_own_libraries.cpp checkup.cpp
          known_errors.cpp loader.cpp nvidia_driver.cpp python_install.cpp worker_failure.cpp
  USES topology process)

muster_add_component(report
  SOURCES failure_report.cpp http.cpp hypertune_sink.cpp log.cpp metrics.cpp metrics_relay.cpp mlflow_sink.cpp
          tensorboard_sink.cpp
  USES topology io
  LINKS Boost::headers)
target_compile_definitions(muster_report PRIVATE FMT_HEADER_ONLY)  # No shared libfmt.

muster_add_component(job
  SOURCES channel_server.cpp crew.cpp dry_run.cpp gate_keeper.cpp job.cpp setup.cpp
  USES process rendezvous frameworks mpi_host diagnose report)
target_compile_definitions(muster_job PUBLIC MUSTER_VERSION="${PROJECT_VERSION}")

muster_add_component(worker SOURCES backend_instance.cpp channel_client.cpp device.cpp worker.cpp USES topology process)
target_link_libraries(muster_worker PUBLIC muster_kernel_headers)

muster_add_component(tables
  SOURCES array_reader.cpp byte_source.cpp cells.cpp csv_reader.cpp dialect.cpp idx.cpp npy.cpp read_ahead.cpp reader.cpp
          records.cpp text_source.cpp
  USES base
  LINKS Boost::headers Threads::Threads ZLIB::ZLIB)

muster_add_component(train
  SOURCES checkpoints.cpp column_fit.cpp dataset.cpp encoding.cpp idx_dataset.cpp label_fit.cpp lanes.cpp learner.cpp
          model.cpp network.cpp predictor.cpp progress.cpp safetensors.cpp settings.cpp table_dataset.cpp trainer.cpp
  USES worker tables
  LINKS Boost::headers ZLIB::ZLIB)

muster_add_component(emulator
  SOURCES cluster.cpp emulation.cpp isolation.cpp job_file.cpp namespaces.cpp rehearsal.cpp search.cpp
          tracking_server.cpp verify.cpp yaml.cpp
  USES platform process frameworks report
  LINKS ${YAML_LIBRARY})


muster_add_component(cli
  SOURCES bench.cpp check.cpp commands.cpp data_options.cpp doctor.cpp emulate.cpp help.cpp inspect.cpp
          job_options.cpp options.cpp platform_options.cpp plugins.cpp predict.cpp run.cpp train.cpp
  USES job train emulator
  LINKS Boost::program_options)




add_executable(muster cli/main.cpp)
target_link_libraries(muster PRIVATE muster_cli)
set_target_properties(muster PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(muster_runtime muster)

# The embedding library. It is shared, so that its Boost and RapidJSON cannot clash with a program's own.
add_library(muster_library SHARED embed/embed.cpp $<TARGET_OBJECTS:muster_worker>)
add_library(muster::muster ALIAS muster_library)
target_link_libraries(muster_library PUBLIC muster_headers PRIVATE muster_cli)
target_compile_features(muster_library PUBLIC cxx_std_20)
target_link_options(muster_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/embed/exports.map)
set_target_properties(muster_library muster_worker PROPERTIES CXX_VISIBILITY_PRESET default)
set_target_properties(muster_library PROPERTIES
  OUTPUT_NAME muster EXPORT_NAME muster SOVERSION ${PROJECT_VERSION_MAJOR} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(muster_library muster_runtime)
