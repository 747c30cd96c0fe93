# shellcheck shell=sh
# The race detector needs a C compiler.
debian_packages gcc libc6-dev
