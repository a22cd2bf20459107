function(muster_add_python_files folder)
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    configure_file(${file} ${PROJECT_BINARY_DIR}/lib/muster/${folder}/${name} COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION lib/muster/${folder})
endfunction()

# The start-up hook has a folder to itself, since that folder goes on the workers' PYTHONPATH.
muster_add_python_files(python hook/muster_counts.py hook/muster_courtesy.py hook/muster_debugger.py
                        hook/muster_elastic.py hook/muster_guard.py
                        hook/muster_harmless.py hook/muster_hook.py hook/muster_imports.py hook/muster_libraries.py
                        hook/muster_pipes.py hook/muster_preloader.py hook/muster_processes.py
                        hook/muster_quick_exit.py hook/muster_reporter.py hook/muster_shield.py
                        hook/muster_standby.py hook/muster_surroundings.py hook/muster_training.py
                        hook/muster_worlds.py hook/sitecustomize.py)
muster_add_python_files(packages/muster muster/__init__.py muster/_arguments.py muster/_azure_sdk.py
                        muster/_google_sdk.py muster/_handle.py muster/_job_records.py muster/_job_text.py
                        muster/_jobs.py muster/_metrics.py muster/_program.py muster/_sigterm.py muster/_topology.py
                        muster/py.typed)
muster_add_python_files(services services/ray_cluster.py)
