# Each target sets up all that it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
# Only this environment pins torch; the package accepts a range.
TORCH := torch==2.13.0

ifeq ($(shell uname -s)$(DISPLAY)$(WAYLAND_DISPLAY),Linux)
WITH_DISPLAY := xvfb-run -a -s "-screen 0 1600x1000x24"
endif
DISPLAY_PACKAGES := xvfb xauth libgl1 libegl1 libgl1-mesa-dri libglx-mesa0 libglib2.0-0 \
	libdbus-1-3 libfontconfig1 fonts-dejavu-core libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 \
	libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 \
	libxcb-xinerama0 libxcb-xfixes0
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint docs wheel display

demo: .venv/installed
	$(BIN)/qpat demo

test: lint display
	$(WITH_DISPLAY) $(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build

# The wheel is built from the sdist, so this tests both. napari's plugin manager installs it.
wheel: .venv/installed display
	rm -rf dist && $(BIN)/python -m build
	$(WITH_DISPLAY) $(BIN)/python .ci/check_install.py dist/*.whl $(TORCH)

# With no display, the viewer's tests need a virtual one and software OpenGL.
display:
ifdef WITH_DISPLAY
	@if command -v apt-get >/dev/null && ! dpkg -s $(DISPLAY_PACKAGES) >/dev/null 2>&1; then \
		$(SUDO) apt-get update -qq && \
		$(SUDO) apt-get install -y -qq --no-install-recommends $(DISPLAY_PACKAGES); \
	fi
endif

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(TORCH) -e ".[qt,dev]"
	touch $@

# Each remakes a shipped model: the kind of data, the examples, and the steps.
RECIPE_disc := disc 16000 23000
RECIPE_skin := skin 4900 9000
RECIPE_ring := ring 8000 10200
RECIPE_visibility := veins 7000 10000
# It goes on from a model of one probe, which the tests keep as a stored file.
START_visibility := --learning-rate 0.002 --start tests/learning/stored/1/visibility.safetensors

model-%: .venv/installed
	test -f build/$*.h5 || $(BIN)/qpat simulate --kind $(word 1,$(RECIPE_$*)) \
		--count $(word 2,$(RECIPE_$*)) --seed 1 --out build/$*.h5
	$(BIN)/qpat train build/$*.h5 --steps $(word 3,$(RECIPE_$*)) $(START_$*) \
		--out src/napari_qpat/learning/weights/$*.safetensors
