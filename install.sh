#!/bin/sh
# Installs taskledger from a release, into TASKLEDGER_INSTALL_DIR or ~/.local/bin.
set -eu

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

main() {
    # The release workflow fills in the default.
    release=${TASKLEDGER_RELEASE_URL:-@RELEASE_URL@}
    folder=${TASKLEDGER_INSTALL_DIR:-$HOME/.local/bin}
    case $release in @*) fail "this copy is not a release's. Use the one attached to a release, or set TASKLEDGER_RELEASE_URL." ;; esac
    case $(uname -sm) in
    "Linux x86_64") platform=linux-amd64 ;;
    "Linux aarch64") platform=linux-arm64 ;;
    "Darwin x86_64") platform=darwin-amd64 ;;
    "Darwin arm64") platform=darwin-arm64 ;;
    *) fail "there is no build for $(uname -sm). Build one with cargo." ;;
    esac
    archive=taskledger-$platform.tar.gz
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for file in "$archive" checksums.txt; do
        curl --silent --show-error --fail --location --output "$scratch/$file" "$release/$file" || fail "cannot download $release/$file"
    done
    sum=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$scratch/$archive")
    grep -qx "${sum%% *}  $archive" "$scratch/checksums.txt" || fail "$archive does not match its checksum, so nothing was installed."
    tar -xzf "$scratch/$archive" -C "$scratch" taskledger
    mkdir -p "$folder"
    # Beside its place and then renamed, so that a server which is running keeps its program.
    install -m 755 "$scratch/taskledger" "$folder/.taskledger.new"
    if ! version=$("$folder/.taskledger.new" --version); then
        rm "$folder/.taskledger.new"
        fail "this build does not run here. On Linux it needs glibc; elsewhere, build one with cargo."
    fi
    mv "$folder/.taskledger.new" "$folder/taskledger"
    echo "Installed $version in $folder. Start it with: taskledger serve"
    case :$PATH: in *:"$folder":*) ;; *) echo "First add $folder to your PATH." ;; esac
}

# Last, so that a download that was cut short runs nothing.
main
