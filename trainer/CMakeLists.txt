include(${PROJECT_SOURCE_DIR}/cmake/duckdb_header.cmake)
if(DUCKDB_INCLUDE_DIR)
  set(parquet_sources duckdb.cpp parquet_reader.cpp)
else()
  set(parquet_sources no_parquet.cpp)
endif()

muster_add_component(trainer/tables
  SOURCES array_reader.cpp byte_source.cpp cells.cpp csv_reader.cpp dates.cpp decoder.cpp dialect.cpp idx.cpp npy.cpp
          ${parquet_sources} partitions.cpp read_ahead.cpp reader.cpp records.cpp table_files.cpp text_source.cpp
  USES base
  LINKS Boost::headers Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
if(DUCKDB_INCLUDE_DIR)
  target_include_directories(muster_trainer_tables SYSTEM PRIVATE ${DUCKDB_INCLUDE_DIR})
endif()

muster_add_component(trainer/features
  SOURCES column_fit.cpp column_survey.cpp dataset.cpp date_parts.cpp dictionary.cpp encoding.cpp idx_dataset.cpp
          knots.cpp label_fit.cpp lanes.cpp meanings.cpp row_encoder.cpp table_dataset.cpp table_plan.cpp
  USES trainer/tables kernel_headers
  LINKS Boost::headers ZLIB::ZLIB)

muster_add_component(trainer/model
  SOURCES layers.cpp model.cpp network.cpp parameters.cpp predictor.cpp recipes.cpp safetensors.cpp
  USES trainer/features worker)

muster_add_component(trainer/loop
  SOURCES checkpoints.cpp learner.cpp progress.cpp settings.cpp trainer.cpp
  USES trainer/model
  LINKS ZLIB::ZLIB)
