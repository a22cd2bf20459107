muster_optimise_lightly()

muster_add_component(sinks
  SOURCES http.cpp hypertune_sink.cpp metric_sinks.cpp mlflow_names.cpp mlflow_sink.cpp tensorboard_sink.cpp
  USES report
  LINKS Boost::headers)
