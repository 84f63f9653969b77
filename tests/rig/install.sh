#!/bin/sh
# Installs a Kubernetes control plane for the tests, and prints the value for KUBE_BIN_DIR.
set -eu
[ $# -eq 2 ] || { echo "usage: $0 KUBERNETES_VERSION FOLDER" >&2; exit 2; }
if ! "$2/bin/kube-apiserver" --version 2>/dev/null | grep -qF "v$1"; then
    micromamba create --quiet --yes --prefix "$2" --channel conda-forge "kubernetes-server=$1" etcd >&2
fi
cd "$2/bin" && pwd
