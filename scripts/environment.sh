# Sourced by the other scripts, from the root of the project.
# `environment FOLDER [EXTRAS]` makes a virtual environment with the project in it, and puts it on PATH.
# It installs again only when the extras or pyproject.toml have changed, or the checkout has moved.
environment() {
    local folder=$1 extras=${2:+[$2]} python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "tensorsdp needs Python 3.11 or later; set PYTHON to one." >&2
        exit 1
    fi
    if ! { pwd; echo "$extras"; cat pyproject.toml; } | cmp -s - "$folder/installed"; then
        echo "Installing into $folder ..." >&2
        "$python" -m venv --clear "$folder"
        "$folder/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check --editable ".$extras" >&2
        { pwd; echo "$extras"; cat pyproject.toml; } > "$folder/installed"
    fi
    export PATH="$PWD/$folder/bin:$PATH"
}
