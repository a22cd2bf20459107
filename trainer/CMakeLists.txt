muster_add_component(trainer/tables
  SOURCES array_reader.cpp byte_source.cpp cells.cpp csv_reader.cpp dates.cpp decoder.cpp dialect.cpp duckdb.cpp idx.cpp
          npy.cpp parquet_reader.cpp partitions.cpp read_ahead.cpp reader.cpp records.cpp table_files.cpp text_source.cpp
  USES process
  LINKS Threads::Threads ZLIB::ZLIB)

muster_add_component(trainer/features
  SOURCES column_fit.cpp column_survey.cpp dataset.cpp date_parts.cpp dictionary.cpp encoding.cpp giveaways.cpp
          idx_dataset.cpp knots.cpp label_fit.cpp lanes.cpp meanings.cpp profile.cpp row_encoder.cpp table_dataset.cpp
          table_plan.cpp totals.cpp
  USES trainer/tables kernel_headers
  LINKS Boost::headers ZLIB::ZLIB)

muster_add_component(trainer/model
  SOURCES layers.cpp model.cpp network.cpp parameters.cpp predictor.cpp recipes.cpp safetensors.cpp
  USES trainer/features worker)

muster_add_component(trainer/loop
  SOURCES checkpoints.cpp class_tally.cpp device_rows.cpp evaluator.cpp learner.cpp progress.cpp settings.cpp trainer.cpp
          verdict.cpp
  USES trainer/model
  LINKS ZLIB::ZLIB)
