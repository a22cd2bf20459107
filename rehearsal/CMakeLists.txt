muster_add_component(rehearsal
  SOURCES cluster.cpp emulation.cpp isolation.cpp job_file.cpp namespaces.cpp rehearsal.cpp search.cpp
          tracking_server.cpp verify.cpp yaml.cpp
  USES platform process frameworks
  LINKS ${YAML_LIBRARY})
