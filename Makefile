# VENV        where the environment goes
# PYTHON      the interpreter of a new environment (default: as in .python-version, or else
#             python3, which a sourced ROS always gets)
# ROS_WHEELS  jazzy (default) or kilted; not used where a ROS install is sourced
# BENCH       options for `make bench`; see BENCH=--help
# SIM         options of `make sim`, such as --seed 2 --speed 1
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup test lint demo sim-setup sim bench pins

setup:
	@VENV="$(VENV)" PYTHON="$(PYTHON)" ROS_WHEELS="$(ROS_WHEELS)" dev/setup.sh

# Compiling first keeps the workers from each doing it, inside the tests' time limits.
test: setup
	$(BIN)/kf_fusion compile
	@$(BIN)/pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy kf_fusion
	$(BIN)/lint-imports

demo: setup
	$(BIN)/python examples/demo.py

sim-setup: setup
	@$(BIN)/python dev/install_gazebo.py

sim: sim-setup
	$(BIN)/python examples/gazebo_course.py $(SIM)

bench: setup
	$(BIN)/python -m benchmarks $(BENCH)

# Needs uv. Moves every pin to the latest release that each Python can have.
pins:
	uv pip compile --quiet --upgrade --universal --python-version 3.10 --no-annotate \
		--custom-compile-command "make pins" setup.py dev/requirements.in -o dev/constraints.txt
