muster_optimise_lightly()

function(muster_add_platform name)
  list(TRANSFORM ARGN PREPEND ${name}/)
  muster_add_module(muster_plugin_${name} plugins/${name} muster_plugin_v1 ${name}/${name}.cpp ${ARGN})
  target_link_libraries(muster_plugin_${name} PRIVATE muster_headers)
  muster_reuse_standard_headers(muster_plugin_${name})
endfunction()

muster_add_platform(aiplatform job_file.cpp)
muster_add_platform(awsbatch)
muster_add_platform(azureml arguments.cpp bindings.cpp cluster.cpp command_line.cpp component.cpp emulation.cpp job_file.cpp
                    pipeline.cpp program.cpp schema.cpp schema_rules.cpp sweep.cpp vm_sizes.cpp)
muster_add_platform(kubeflow emulation.cpp job_file.cpp pytorch_job.cpp train_job.cpp)
muster_add_platform(kubernetes gathering.cpp job_file.cpp)
muster_add_platform(local)
muster_add_platform(sagemaker toolkit_variables.cpp training_files.cpp)
muster_add_platform(skypilot)
muster_add_platform(slurm batch_script.cpp directives.cpp node_lists.cpp options.cpp rehearsal.cpp scheduler.cpp script.cpp)
muster_add_platform(vertex job_file.cpp settings.cpp)

# The sources in a folder that several plugins are built with.
function(muster_add_common folder)
  cmake_parse_arguments(PARSE_ARGV 1 common "" "" "SOURCES;FOR")
  list(TRANSFORM common_SOURCES PREPEND ${folder}/)
  add_library(muster_${folder} OBJECT ${common_SOURCES})
  target_include_directories(muster_${folder} PUBLIC ${folder})
  target_link_libraries(muster_${folder} PUBLIC muster_headers)
  muster_reuse_standard_headers(muster_${folder})
  foreach(plugin IN LISTS common_FOR)
    target_link_libraries(muster_plugin_${plugin} PRIVATE muster_${folder})
  endforeach()
endfunction()

muster_add_common(google SOURCES google.cpp job_parts.cpp machines.cpp FOR aiplatform vertex)
muster_add_common(kubernetes
  SOURCES container.cpp container_rules.cpp job_rules.cpp objects.cpp pod_rules.cpp rules.cpp schema.cpp
  FOR kubeflow kubernetes)
target_include_directories(muster_plugin_local PRIVATE kubernetes)
