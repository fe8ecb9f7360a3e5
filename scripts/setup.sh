#!/bin/sh
# Set-up for the Makefile, run from the top of the checkout. It says what it installs.
#
#   setup.sh venv           make .venv, with $PYTHON or any Python from 3.11
#   setup.sh tools NAME...  install those that are missing: apt, else Homebrew, else conda-forge
#   setup.sh newest         put conda-forge's newest Yosys, Verilator, Icarus and ngspice into .tools
set -eu

have() { command -v "$1" >/dev/null 2>&1; }
fail() { echo "error: $*" >&2; exit 1; }

missing() {
    for name in "$@"; do have "$name" || printf '%s ' "$name"; done
}

# packages MANAGER PROGRAM...: the packages that hold these programs.
packages() {
    manager=$1; shift
    for name in "$@"; do
        case $manager:$name in
            brew:iverilog) name=icarus-verilog ;;
            brew:g++) name=gcc ;;
            conda:g++) name=gxx ;;
            apt:gcc) name="gcc libc6-dev" ;;
        esac
        printf '%s ' "$name"
    done
}

from_apt() {
    have apt-get || return 1
    root=env
    if [ "$(id -u)" != 0 ]; then
        have sudo || return 1
        root="sudo env"
    fi
    echo "Installing with apt: $*"
    # One unreachable source fails the update, yet the packages may be in the others.
    $root apt-get update -qq || true
    $root DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}

from_brew() {
    have brew || return 1
    echo "Installing with Homebrew: $*"
    brew install "$@"
}

# from_conda FOLDER PACKAGE...
from_conda() {
    folder=$PWD/$1; shift
    for conda in micromamba mamba conda; do
        have $conda || continue
        action=create
        [ -d "$folder/conda-meta" ] && action=install
        echo "Installing from conda-forge into $folder: $*"
        $conda $action --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$@"
        return
    done
    return 1
}

tools() {
    PATH=$PATH:$PWD/.tools/conda/bin
    for source in apt brew conda; do
        wanted=$(missing "$@")
        [ -n "$wanted" ] || return 0
        folder=
        [ $source = conda ] && folder=.tools/conda
        from_$source $folder $(packages $source $wanted) || true
    done
    wanted=$(missing "$@")
    [ -z "$wanted" ] || fail "could not install ${wanted}with apt, Homebrew or conda-forge"
}

find_python() {
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python} \
        .tools/python/bin/python; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    return 1
}

venv() {
    .venv/bin/python -m pip --version >/dev/null 2>&1 && return
    find_python || {
        from_conda .tools/python 'python>=3.11' pip || from_brew python || from_apt python3 || true
        find_python || fail "Python 3.11 or later is needed: install it, or set PYTHON to its path"
    }
    # Debian and Ubuntu leave this part of Python to a package of its own.
    "$python" -c 'import ensurepip' 2>/dev/null ||
        from_apt "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')" ||
        fail "$python cannot make a virtual environment: install its venv package"
    echo "Making .venv with $("$python" --version)"
    "$python" -m venv .venv
}

# Each is installed afresh, and ngspice apart, so that its libraries hold no other program back.
newest() {
    rm -rf .tools/newest-hdl .tools/newest-ngspice
    { from_conda .tools/newest-hdl yosys verilator iverilog &&
        from_conda .tools/newest-ngspice ngspice; } ||
        fail "could not install the newest tools, which takes micromamba, mamba or conda"
}

case ${1:-} in
    venv | tools | newest) "$@" ;;
    *) fail "usage: setup.sh venv | tools NAME... | newest" ;;
esac
