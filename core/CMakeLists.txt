add_library(muster_headers INTERFACE)
add_library(muster::headers ALIAS muster_headers)
target_include_directories(muster_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(muster_headers PROPERTIES EXPORT_NAME headers)

muster_add_component(base
  SOURCES background_task.cpp elf.cpp environment.cpp files.cpp format.cpp library.cpp log.cpp
          option_values.cpp parse_json.cpp rank_list.cpp scratch_folder.cpp secret_forms.cpp secret_pieces.cpp
          secrets.cpp words.cpp workers_folder.cpp
  LINKS Boost::headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(muster_base PRIVATE BOOST_DLL_USE_STD_FS FMT_HEADER_ONLY)  # No shared Boost or libfmt.

# These two stay out of libmuster.so, since Debian's static RE2 cannot go into a shared library.
muster_add_component(pattern SOURCES line_pattern.cpp LINKS ${RE2_LIBRARY} Threads::Threads)
muster_add_component(yaml SOURCES scalars.cpp syntax_errors.cpp yaml.cpp USES base
  LINKS Boost::headers ${YAML_LIBRARY} ${RE2_LIBRARY})

muster_add_component(topology SOURCES document.cpp event_file.cpp roster.cpp stack.cpp USES base)

muster_add_component(blame SOURCES blame.cpp standstill.cpp status_view.cpp straggler.cpp verdicts.cpp wording.cpp
  USES topology)

muster_add_component(io
  SOURCES event_loop.cpp network.cpp stream.cpp tcp.cpp unix_listener.cpp
  USES base
  LINKS Boost::headers Threads::Threads)

muster_add_component(process
  SOURCES bar_thinner.cpp capture.cpp cgroup.cpp child.cpp descendants.cpp filters.cpp gpus.cpp init.cpp lease_timer.cpp leftovers.cpp
          lines.cpp mpi_parameters.cpp nccl_conf.cpp output.cpp process_tree.cpp resources.cpp shell_traps.cpp
          signal_route.cpp spawn.cpp stop_signal.cpp stream_writer.cpp supervisor.cpp terminal.cpp tether.cpp
          traffic.cpp tripwire.cpp
  USES io)

muster_add_component(platform
  SOURCES describe_replica.cpp packed_args.cpp platforms.cpp plugin.cpp
  USES topology process
  LINKS ${SODIUM_LIBRARY})

muster_add_component(launch
  SOURCES launch_matcher.cpp launcher_arbiter.cpp launcher_watch.cpp
  USES topology process)

muster_add_component(worlds
  SOURCES hook_report.cpp piped_runs.cpp refusals.cpp world_judge.cpp world_witness.cpp
  USES topology)

muster_add_component(preflight SOURCES examination.cpp figures.cpp pair_tests.cpp solo_tests.cpp verdict.cpp USES base)

muster_add_component(rendezvous
  SOURCES admission.cpp beacon.cpp coordinator.cpp fitness.cpp follower_transport.cpp gathering.cpp gathers.cpp
          handshake.cpp leader_context.cpp leader_dialler.cpp leader_transport.cpp membership.cpp messages.cpp
          munge.cpp next_step.cpp node_judge.cpp participant.cpp preflight.cpp probe_dispatcher.cpp prompt_router.cpp
          quorum.cpp reserves.cpp round_judge.cpp running_round.cpp seating.cpp session.cpp shutdown.cpp silence_watch.cpp
          surveys.cpp versions.cpp
  USES blame io launch preflight worlds
  LINKS ${SODIUM_LIBRARY})

muster_add_component(status
  SOURCES attach_client.cpp prompt_holder.cpp prompt_visits.cpp status_client.cpp status_server.cpp
  USES process rendezvous)

muster_add_component(mpi_host SOURCES mpi_world.cpp pmi1_server.cpp pmix_server.cpp USES topology io)
muster_add_module(muster_pmix_host pmix_host muster_pmix_v1 mpi_host/pmix_module.cpp)
target_include_directories(muster_pmix_host PRIVATE ${PROJECT_BINARY_DIR}/views/mpi_host)
target_include_directories(muster_pmix_host SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
target_link_libraries(muster_pmix_host PRIVATE muster_headers ${PMIX_LIBRARY})

muster_add_component(diagnose
  SOURCES check_cuda.cpp check_folders.cpp check_machine.cpp check_own_libraries.cpp checkup.cpp error_scan.cpp
          known_errors.cpp loader.cpp nvidia_driver.cpp output_reading.cpp python_install.cpp rich_traceback.cpp
          worker_failure.cpp
  USES topology process)

muster_add_component(watch
  SOURCES collective_counts.cpp gauges.cpp line_tables.cpp look.cpp memory_trend.cpp nvml.cpp python_process.cpp
          ranks.cpp sampler.cpp waiting_calls.cpp
  USES topology process
  LINKS Boost::headers)

muster_add_component(stop SOURCES stop_sequence.cpp stopper.cpp stuck_workers.cpp USES topology process)

muster_add_component(plan SOURCES plan.cpp shield.cpp USES launch diagnose watch)

muster_add_component(standby SOURCES standby_process.cpp standbys.cpp USES plan rendezvous)

muster_add_component(report
  SOURCES earlier_runs.cpp failure_report.cpp file_appender.cpp folder_claim.cpp job_identity.cpp journal.cpp
          log_folder.cpp loss_watch.cpp metrics.cpp metrics_files.cpp metrics_forwarder.cpp metrics_merger.cpp
          metrics_relay.cpp prometheus_server.cpp scoreboard.cpp service_logs.cpp sink_feeder.cpp timeline.cpp
  USES blame io
  LINKS Boost::headers ${SODIUM_LIBRARY})

muster_add_component(job
  SOURCES channel_server.cpp dry_run.cpp early_warnings.cpp ending.cpp failure_attribution.cpp hook_service.cpp
          job.cpp metrics_route.cpp own_outcomes.cpp preparation.cpp probe_poller.cpp prober.cpp progress.cpp records.cpp
          recovery_checks.cpp resumption.cpp round_context.cpp round_lifecycle.cpp round_runner.cpp
          scheduler_client.cpp scheduling.cpp setup.cpp setup_daemons.cpp setup_runner.cpp signal_receiver.cpp
          worker_group.cpp worker_observer.cpp
  USES pattern stop standby status mpi_host report)
target_compile_definitions(muster_job PUBLIC MUSTER_VERSION="${PROJECT_VERSION}")

muster_add_component(worker SOURCES backend_instance.cpp channel_client.cpp checked_sums.cpp device.cpp worker.cpp
  USES topology process kernel_headers)

muster_add_component(probes SOURCES all_reduce.cpp exact_product.cpp probes.cpp products.cpp tcp.cpp
  USES preflight worker)

# The embedding library. It is shared, so that its Boost and RapidJSON cannot clash with a program's own.
muster_add_component(embed SOURCES deferred_sigterm.cpp embed.cpp job_handle.cpp job_records.cpp USES platform worker)
add_library(muster_library SHARED $<TARGET_OBJECTS:muster_embed> $<TARGET_OBJECTS:muster_worker>)
add_library(muster::muster ALIAS muster_library)
target_link_libraries(muster_library PUBLIC muster_headers PRIVATE muster_platform muster_worker)
target_compile_features(muster_library PUBLIC cxx_std_20)
target_link_options(muster_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/embed/exports.map)
set_target_properties(muster_embed muster_worker PROPERTIES CXX_VISIBILITY_PRESET default)
set_target_properties(muster_library PROPERTIES
  OUTPUT_NAME muster EXPORT_NAME muster SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(muster_library muster_runtime)
