# Sets DUCKDB_INCLUDE_DIR, if DuckDB's header can be had. The library is loaded only when a Parquet file is met, so the
# build needs nothing else of it.
#
# Debian has no DuckDB. So unless the machine has the header, it is taken from DuckDB's own source release, the oldest
# that Muster can load. A build without a network goes on without it.
function(muster_download_duckdb_header folder)
  set(url https://files.pythonhosted.org/packages/ae/0f/3935a004fba5a145ce41d8f4c21f1febb4e580151b7456917e6e622ded3e/duckdb-0.10.3.tar.gz)
  set(expected_hash c5bd84a92bc708d3a6adffe1f554b94c6e76c795826daaaf482afc3d9c636971)
  set(archive ${folder}/source.tar.gz)
  # EXPECTED_HASH would make a failed download fatal.
  file(DOWNLOAD ${url} ${archive} INACTIVITY_TIMEOUT 30 TIMEOUT 300 STATUS ignored)
  file(SHA256 ${archive} hash)
  if(hash STREQUAL expected_hash)
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder} PATTERNS */src/include/duckdb.h)
  endif()
  file(REMOVE ${archive})
endfunction()

find_path(DUCKDB_INCLUDE_DIR duckdb.h HINTS ENV DUCKDB_ROOT PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH)
if(NOT DUCKDB_INCLUDE_DIR)
  muster_download_duckdb_header(${PROJECT_BINARY_DIR}/duckdb)
  find_path(DUCKDB_INCLUDE_DIR duckdb.h HINTS ${PROJECT_BINARY_DIR}/duckdb/duckdb-0.10.3/duckdb_build/src/include
    NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT DUCKDB_INCLUDE_DIR)
  message(NOTICE "This build reads no Parquet: duckdb.h could not be downloaded, and DUCKDB_ROOT names no folder that has it")
endif()
