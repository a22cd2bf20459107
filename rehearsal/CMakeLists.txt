muster_optimise_lightly()

muster_add_component(rehearsal
  SOURCES check.cpp cluster.cpp emulation.cpp fault.cpp isolation.cpp job_answer.cpp job_file.cpp namespaces.cpp
          other_kinds.cpp rehearsal.cpp search.cpp tracking_server.cpp trials.cpp verify.cpp
  USES plan platform process yaml)
