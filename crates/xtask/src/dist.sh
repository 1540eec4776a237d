#!/bin/sh
# Arguments: the version, and a railcheck that runs here. It needs cargo-zigbuild, objdump, dpkg-deb and rpmbuild.
set -eu
# target/dist itself is where cargo builds the profile of that name.
version=$1 railcheck=$2 dist=$PWD/target/packages
summary="Tells whether a cluster's interconnect is as fast as its hardware allows"
rm -rf "$dist"

for pair in x86_64:amd64 aarch64:arm64; do
    machine=${pair%:*} target=${pair%:*}-unknown-linux-gnu root=$dist/work/${pair%:*}
    program=target/$target/dist/railcheck share=$root/usr/share
    rustup target add "$target"
    cargo zigbuild --profile dist --locked --target "$target.2.17"
    newest=$(objdump -p "$program" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
    [ "$newest" = GLIBC_2.17 ] || { echo "$program needs $newest" >&2; exit 1; }

    install -D "$program" "$root/usr/bin/railcheck"
    install -D -m 644 -t "$share/doc/railcheck" LICENSE README.md
    cp -r docs contrib "$share/doc/railcheck"
    mkdir -p "$share/man/man1" "$share/bash-completion/completions" "$share/zsh/site-functions" "$share/fish/vendor_completions.d"
    "$railcheck" man-pages "$share/man/man1"
    gzip -9n "$share"/man/man1/*
    "$railcheck" completions bash > "$share/bash-completion/completions/railcheck"
    "$railcheck" completions zsh > "$share/zsh/site-functions/_railcheck"
    "$railcheck" completions fish > "$share/fish/vendor_completions.d/railcheck.fish"
    cp "$program" "$dist/railcheck-$version-$machine"
    tar -C "$root/usr" --owner=0 --group=0 -czf "$dist/railcheck-$version-$machine.tar.gz" bin share

    cat > "$root.spec" << END
Name: railcheck
Version: $version
Release: 1
Summary: $summary
License: MIT
AutoReqProv: no
Requires: glibc >= 2.17
%description
$summary.
%install
cp -a "$root/usr" %{buildroot}
%files
/usr/bin/railcheck
/usr/share/doc/railcheck
/usr/share/man/man1/*
/usr/share/*/*completions*/railcheck*
/usr/share/zsh/site-functions/_railcheck
END
    # Old systems unpack only gzip.
    rpmbuild --quiet -bb --target "$machine" "$root.spec" -D "_topdir $dist/work/rpm" -D "_rpmdir $dist" \
        -D '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' -D '_binary_payload w9.gzdio' \
        -D '__os_install_post %{nil}' -D '_build_id_links none'

    mkdir "$root/DEBIAN"
    cat > "$root/DEBIAN/control" << END
Package: railcheck
Version: $version
Architecture: ${pair#*:}
Maintainer: The railcheck project
Depends: libc6 (>= 2.17)
Suggests: libibverbs1, infiniband-diags, openssh-client
Description: $summary
END
    dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist"
done

rm -r "$dist/work"
cd "$dist"
sha256sum railcheck* > SHA256SUMS
