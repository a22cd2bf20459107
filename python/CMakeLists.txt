# The start-up hook has a folder to itself, since that folder goes on the workers' PYTHONPATH.
configure_file(hook/sitecustomize.py ${PROJECT_BINARY_DIR}/lib/muster/python/sitecustomize.py COPYONLY)
install(FILES hook/sitecustomize.py DESTINATION lib/muster/python)
