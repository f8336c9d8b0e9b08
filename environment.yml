name: nnmat
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - setuptools
  # Finite elements
  - fenics-dolfinx=0.11
  - mpich
  - libblas=*=*openblas
  # Learning
  - pytorch-cpu
  - numpy
  - scipy
  - openpyxl
  - xlrd
  - pooch
  - charset-normalizer
  # Geometry
  - pyvista
  - igl
  - meshio
  - h5py
  - simpleitk
  - nibabel
  - python-gmsh
  # Output
  - matplotlib-base
  - jinja2
  - lazy-loader
  - pillow
  - python-dateutil
  - cloudpickle
  - loky
  - tqdm
  - threadpoolctl
  # Verification and tests
  - calculix
  - gfortran
  - time
  - scifem
  - pytest
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
