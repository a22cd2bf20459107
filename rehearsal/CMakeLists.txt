muster_optimise_lightly()

muster_add_component(rehearsal
  SOURCES cluster.cpp emulation.cpp fault.cpp isolation.cpp job_file.cpp namespaces.cpp rehearsal.cpp search.cpp
          tracking_server.cpp verify.cpp
  USES plan platform process yaml)
