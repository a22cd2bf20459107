muster_optimise_lightly()

# The frameworks of --framework. Each has a file of its name, which defines NAME_framework(). The first is the default.
set(names
  torch
  tensorflow
  jax
  mpi
  horovod
  dask
  ray
  xgboost
)

list(TRANSFORM names APPEND .cpp OUTPUT_VARIABLE files)
muster_add_component(frameworks
  SOURCES catalog.cpp ${files} driver.cpp mpi_libraries.cpp variables.cpp
          launchers/accelerate.cpp launchers/deepspeed.cpp launchers/deepspeed_env.cpp launchers/fabric.cpp
          launchers/find.cpp launchers/flags.cpp launchers/per_node.cpp launchers/programs.cpp
          launchers/script_habits.cpp launchers/script_walk.cpp launchers/shell_syntax.cpp
          launchers/torchrun.cpp
  USES plan yaml)

# catalog.cpp gets the list as a header.
list(TRANSFORM names APPEND "_framework()" OUTPUT_VARIABLE calls)
list(JOIN calls ";\nFramework " declarations)
list(JOIN calls ", " calls)
configure_file(definitions.hpp.in generated/frameworks/definitions.hpp @ONLY)
target_include_directories(muster_frameworks PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
