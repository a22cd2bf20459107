cmake_minimum_required(VERSION 3.25)
project(example_plugins LANGUAGES C CXX)

find_package(muster 0.1 REQUIRED)
muster_add_plugin(acme acme.cpp)
muster_add_plugin(indexed_job indexed_job.c)
