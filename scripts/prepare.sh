# shellcheck shell=bash
# Shared by the scripts beside it: installs what is missing, saying so first.
# Everything that it prints goes to standard error, so that a command's own output stays clean.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
venv=$root/.venv
constraints_file=scripts/constraints.txt  # Relative to $root, because uv splits this path at spaces.
latest_versions=false

# Packages that would run as system services. pimail and its tests start their own servers.
servers='^(dovecot|clamav|rspamd|postgresql)'

# prepare EXTRA PURPOSE...: .venv with that extra of pyproject.toml, and the packages for each
# purpose, side by side. The packages stay in the foreground, where sudo can ask for a password.
prepare() {
    prepare_python
    prepare_environment "$1" &
    local environment=$!
    prepare_packages "${@:2}"
    wait "$environment"
}

# Call before prepare: ignore constraints_file, and upgrade a separate environment on every run.
select_latest_versions() {
    venv=$root/.venv-latest
    latest_versions=true
}

prepare_python() {
    find_python >/dev/null || install_packages python
} >&2

prepare_packages() {
    has_postgres || install_packages database
    install_packages "$@"
} >&2

prepare_environment() {
    is_prepared "$1" || (cd "$root" && install_environment "$1")
} >&2

is_prepared() {
    ! $latest_versions &&
        [[ -x $venv/bin/python && $(cat "$venv/prepared-$1" 2>/dev/null) == "$(fingerprint)" ]]
}

fingerprint() {
    echo "$root $(cat "$root/pyproject.toml" "$root/$constraints_file" | cksum)"
}

# The extras share one environment. After another extra has changed its versions, an old marker
# must not match again when the requirements are reverted.
delete_stale_markers() {
    local marker
    for marker in "$venv"/prepared-*; do
        is_prepared "${marker##*/prepared-}" || rm -f "$marker"
    done
}

install_environment() {
    local python pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check)
    local pip_options=(--constraint "$constraints_file")
    local uv_options=(--constraints "$constraints_file" --build-constraints "$constraints_file")
    if $latest_versions; then
        pip_options=(--upgrade --upgrade-strategy eager)
        uv_options=(--upgrade)
    fi
    if ! "$venv/bin/python" -c 'import pip' &>/dev/null; then
        if ! python=$(find_python); then
            echo "pimail needs Python 3.11 or newer, with its venv module. Install it, and try again."
            return 1
        fi
        echo "Creating $venv"
        "$python" -m venv --clear "$venv" || return
    fi
    delete_stale_markers
    echo "Installing pimail and its Python libraries in $venv"
    # uv is much the faster, but only pip knows of a mirror that is named in pip's settings.
    { [[ -x $venv/bin/uv ]] || "${pip[@]}" "${pip_options[@]}" uv; } &&
        "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" "${uv_options[@]}" \
            --editable ".[$1]" ||
        "${pip[@]}" "${pip_options[@]}" --editable ".[$1]" || return
    fingerprint >"$venv/prepared-$1"
}

find_python() {
    local name
    for name in python3 python3.{14..11}; do
        "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
            command -v "$name" && return
    done
}

has_postgres() {
    [[ -n ${PIMAIL_POSTGRES_BIN-} || -n $(debian_postgres_version) ]] || command -v initdb >/dev/null
}

debian_postgres_version() {
    { compgen -G '/usr/lib/postgresql/*/bin/initdb' || true; } | cut -d/ -f5 | sort -n | tail -1
}

# Goes on when it cannot install: whatever needs the missing program then says so itself.
install_packages() {
    local wanted missing
    wanted=$(packages_for "$@")
    if ! command -v apt-get >/dev/null; then
        echo "Install this system's equivalents of these Debian packages, if it lacks them:"
        echo "  ${wanted//$'\n'/ }"
        return
    fi
    mapfile -t missing < <(comm -23 <(echo "$wanted") <(installed_packages))
    ((${#missing[@]})) || return 0
    echo "Installing with apt-get: ${missing[*]}"
    echo "None of them is left running or enabled as a system service."
    as_root bash "$root/scripts/prepare.sh" "${missing[@]}" ||
        echo "That failed. As root, run: bash $root/scripts/prepare.sh ${missing[*]}"
}

packages_for() {
    local purpose
    for purpose; do
        awk -v purpose="$purpose" '$1 == purpose { for (i = 2; i <= NF; i++) print $i }' \
            "$root/scripts/debian-packages.txt"
    done | sed "s/VERSION/$(debian_postgres_version)/" | grep -v -e -- | sort -u
}

# With the names that they provide: libglib2.0-0t64 stands in for libglib2.0-0.
installed_packages() {
    dpkg-query -W -f '${db:Status-Status},${Package},${Provides}\n' |
        sed -n 's/^installed,//p' | tr , '\n' | awk 'NF { print $1 }' | sort -u
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian starts and enables each service that it installs. policy-rc.d prevents the first, and the
# second is undone for the packages that were not there before, even after an interruption.
install_without_services() {
    before=$(installed_packages)
    policy=/usr/sbin/policy-rc.d
    own_policy=
    trap 'disable_new_services; [[ -z $own_policy ]] || rm "$policy"' EXIT
    if [[ ! -e $policy ]]; then
        own_policy=yes
        printf '#!/bin/sh\n# Written by pimail for one apt-get run.\nexit 101\n' >"$policy"
        chmod 755 "$policy"
    fi
    apt-get update -qq || true  # one unreachable source need not stop the others
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

disable_new_services() {
    local file
    comm -13 <(echo "$before") <(installed_packages) | { grep -E "$servers" || true; } |
        { xargs -r dpkg-query -L 2>/dev/null || true; } | while read -r file; do
        case $file in
            /etc/init.d/*)
                "$file" stop || true
                update-rc.d "${file##*/}" disable || true
                ;;
            */systemd/system/*.service | */systemd/system/*.socket)
                systemctl stop "${file##*/}" || true
                rm -f /etc/systemd/system/*.wants/"${file##*/}"
                ;;
        esac &>/dev/null
    done
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
    set -euo pipefail
    install_without_services "$@"
fi
