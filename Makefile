PREFIX := $(CURDIR)/.conda
READY := .conda/.ready
export PATH := $(PREFIX)/bin:$(PATH)

.PHONY: demo test lint installed docs figures verify bench calculix models env

demo: $(READY)
	.conda/bin/nnmat demo -o out/demo

test: $(READY)
	OMP_NUM_THREADS=1 .conda/bin/python -m pytest -n auto --maxprocesses 4

# mypy and the API reference must see the folders under their installed names, so they read an installed copy.
installed: $(READY)
	rm -rf build && .conda/bin/pip install -q --root-user-action ignore --no-deps --no-build-isolation --target build/installed .

lint: installed
	.conda/bin/ruff check .
	.conda/bin/ruff format --check .
	cd build/installed && ../../.conda/bin/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p nnmat

docs: installed
	.conda/bin/zensical build --clean --strict

figures: $(READY)
	.conda/bin/python tools/figures.py

verify: $(READY)
	.conda/bin/nnmat verify -o out/verify

bench: $(READY)
	.conda/bin/python -m nnmat.verification.benchmarks $(ONLY)

# The exported UMAT, compiled into CalculiX from Debian's source.
calculix: $(READY) .calculix/ccx.a
	.conda/bin/python -m nnmat.verification.cases.umat .calculix/ccx.a $(MATERIAL)

.calculix/ccx.a:
	sh tools/build_calculix.sh .calculix

models: model-human-aorta-synthetic model-abdominal-aneurysm-synthetic model-mouse-aorta

model-%: $(READY)
	.conda/bin/python -m nnmat.trainer.train.shipped $* $(MOUSE)

env: $(READY)

$(READY): environment.yml pyproject.toml
	sh tools/create_env.sh "$(PREFIX)"
	.conda/bin/pip install -q --root-user-action ignore --no-build-isolation -e ".[docs,examples,test]"
	touch $@
