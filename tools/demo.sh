#!/bin/sh
# The demo's job, for a folder that has the build in build/.
exec build/bin/muster emulate --platform vertex --nodes 2 -- \
  muster train --data /usr/share/datasets/fashion-mnist --hidden 512,256 --epochs 3 --output out
