# Blender's bpy is built only for this Python version.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test test-slow lint clean

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) was not found, and Blender needs Python $(VERSION). Run:" \
	  "uv python install $(VERSION) && make $(MAKECMDGOALS) PYTHON=\$$(uv python find $(VERSION))"; exit 1; }
	@$(PYTHON) -m venv $(VENV) || { echo "On Debian or Ubuntu run: sudo apt-get install -y $(notdir $(PYTHON))-venv"; exit 1; }
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/scratchforge demo --out runs/demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

# A second environment with the long-term release of bpy. It has only the dependencies of rendering, so no torch.
.venv-second/installed: pyproject.toml
	$(PYTHON) -m venv .venv-second
	.venv-second/bin/pip install --quiet --no-deps --editable .
	.venv-second/bin/pip install --quiet --no-warn-conflicts 'bpy>=5.2,<5.3' cachetools embreex filelock imagecodecs \
	  lazy-loader lxml matplotlib networkx opencv-python-headless openexr pillow psutil pycocotools pydantic pyyaml rich \
	  scikit-image tifffile tomli-w trimesh typer
	@touch $@

test-slow: install .venv-second/installed
	$(BIN)/pytest -q -m slow -s

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file mypy-numpy.ini
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) .venv-second
