# shellcheck shell=bash
# Sourced at the checkout's root. Without these, ccache passes over every file that uses a precompiled
# header, and serves no other checkout.
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
export CCACHE_BASEDIR=$PWD
