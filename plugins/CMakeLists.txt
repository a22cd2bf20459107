muster_optimise_lightly()

function(muster_add_platform name)
  list(TRANSFORM ARGN PREPEND ${name}/)
  muster_add_module(muster_plugin_${name} plugins/${name} muster_plugin_v1 ${name}/${name}.cpp ${ARGN})
  target_link_libraries(muster_plugin_${name} PRIVATE muster_headers)
  muster_reuse_standard_headers(muster_plugin_${name})
endfunction()

muster_add_platform(aiplatform job_file.cpp)
muster_add_platform(azureml arguments.cpp bindings.cpp cluster.cpp command_line.cpp component.cpp emulation.cpp job_file.cpp
                    pipeline.cpp program.cpp schema.cpp schema_rules.cpp sweep.cpp vm_sizes.cpp)
muster_add_platform(kubeflow container.cpp emulation.cpp job_file.cpp pytorch_job.cpp train_job.cpp)
muster_add_platform(local)
muster_add_platform(sagemaker toolkit_variables.cpp training_files.cpp)
muster_add_platform(slurm node_lists.cpp)
muster_add_platform(vertex job_file.cpp)

add_library(muster_google OBJECT google/google.cpp google/job_parts.cpp google/machines.cpp)
target_include_directories(muster_google PUBLIC google)
target_link_libraries(muster_google PUBLIC muster_headers)
muster_reuse_standard_headers(muster_google)
target_link_libraries(muster_plugin_vertex PRIVATE muster_google)
target_link_libraries(muster_plugin_aiplatform PRIVATE muster_google)
