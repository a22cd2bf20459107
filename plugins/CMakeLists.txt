add_library(muster_google OBJECT google/google.cpp google/job_parts.cpp google/machines.cpp)
target_include_directories(muster_google PUBLIC google)
target_link_libraries(muster_google PUBLIC muster_headers)

muster_add_plugin(azureml
  azureml/arguments.cpp azureml/azureml.cpp azureml/cluster.cpp azureml/command_line.cpp azureml/emulation.cpp
  azureml/job_file.cpp azureml/sweep.cpp azureml/vm_sizes.cpp)
muster_add_plugin(local local/local.cpp)
muster_add_plugin(vertex vertex/job_file.cpp vertex/vertex.cpp)
muster_add_plugin(aiplatform aiplatform/aiplatform.cpp aiplatform/job_file.cpp)
target_link_libraries(muster_plugin_vertex PRIVATE muster_google)
target_link_libraries(muster_plugin_aiplatform PRIVATE muster_google)
