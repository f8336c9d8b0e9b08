name: nnmat
channels:
  - conda-forge
  - nodefaults
# What has no wheel. pip brings the rest, from pyproject.toml.
dependencies:
  - python=3.14  # conda-forge has no dolfinx for 3.15
  - pip
  - setuptools
  # Finite elements
  - fenics-dolfinx=0.11
  - mpich
  - libblas=*=*openblas
  # These share native libraries with dolfinx, or their wheels need a GPU's or a screen's.
  - pytorch-cpu
  - numpy
  - scipy
  - h5py
  - python-gmsh
  # Verification
  - calculix
  - gfortran
  - time
  # fenicsx-pulse, of the examples, needs scifem. conda-forge's does not solve with 3.14, so pip builds it.
  - gxx
  - cmake
  - ninja
  - nanobind
  - pkg-config
  - scikit-build-core
