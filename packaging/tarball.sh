#!/usr/bin/env bash
# The installed tree, to be unpacked anywhere.
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

stage_tree "$work/ferry-$version"
tar -c -z -f "$dist/ferry-$version-linux-$(uname -m).tar.gz" -C "$work" --owner=0 --group=0 "ferry-$version"
