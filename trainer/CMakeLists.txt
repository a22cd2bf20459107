muster_add_component(trainer/tables
  SOURCES array_reader.cpp byte_source.cpp cells.cpp csv_reader.cpp dialect.cpp idx.cpp npy.cpp read_ahead.cpp reader.cpp
          records.cpp table_files.cpp text_source.cpp
  USES base
  LINKS Boost::headers Threads::Threads ZLIB::ZLIB)

muster_add_component(trainer/features
  SOURCES column_fit.cpp dataset.cpp dictionary.cpp encoding.cpp idx_dataset.cpp label_fit.cpp lanes.cpp
          table_dataset.cpp
  USES trainer/tables kernel_headers
  LINKS Boost::headers ZLIB::ZLIB)

muster_add_component(trainer/model
  SOURCES model.cpp network.cpp predictor.cpp safetensors.cpp
  USES trainer/features worker)

muster_add_component(trainer/loop
  SOURCES checkpoints.cpp learner.cpp progress.cpp settings.cpp trainer.cpp
  USES trainer/model
  LINKS ZLIB::ZLIB)
