#!/bin/sh
# Make the conda environment of environment.yml at the given absolute path, or bring it up to date.
set -eu
prefix=$1
tool=$(command -v micromamba || command -v mamba || command -v conda || true)

if [ -z "$tool" ]; then
    # No conda tool: py-rattler, from PyPI, fetches micromamba from conda-forge.
    tool=.bootstrap/micromamba/bin/micromamba
    if [ ! -x "$tool" ]; then
        python3 -m pip install -q --upgrade --target .bootstrap/python py-rattler
        PYTHONPATH=.bootstrap/python python3 tools/fetch_micromamba.py .bootstrap/micromamba
    fi
fi

verb=create
[ -d "$prefix/conda-meta" ] && verb=update
case $(basename "$tool") in
    micromamba) "$tool" "$(echo $verb | sed s/update/install/)" -y -q -p "$prefix" -f environment.yml ;;
    *) CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" env $verb -q -p "$prefix" -f environment.yml ;;
esac
