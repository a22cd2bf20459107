muster_optimise_lightly()

muster_add_component(rehearsal
  SOURCES check.cpp cluster.cpp emulation.cpp fault.cpp fault_schedule.cpp isolation.cpp job_answer.cpp job_file.cpp
          namespaces.cpp other_kinds.cpp platform_model.cpp rehearsal.cpp search.cpp tracking_server.cpp trials.cpp
          verify.cpp
  USES pattern plan platform process yaml)
