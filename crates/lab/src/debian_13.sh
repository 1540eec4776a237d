#!/bin/sh
# Unpacks these packages from Debian 13 into the folder. The machine's own lists of packages stay as they are.
set -eu
mkdir -p "$1/lists/partial"
cd "$1"
shift
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > sources.list
apt() {
    apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$PWD/lists" \
        -o "Dir::Cache=$PWD" -o Dir::State::status=/dev/null -o APT::Sandbox::User=root "$@"
}
apt update
apt download "$@"
for package in ./*.deb; do dpkg -x "$package" .; done
rm -r lists ./*.deb
