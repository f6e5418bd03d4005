#!/usr/bin/env bash
# Make a private authority, one certificate signed by it, and the Dask configuration that demands it.
# Usage: make-certificates.sh FOLDER. Whoever can read FOLDER can run code on the cluster.
set -euo pipefail
umask 077
mkdir "${1:?name a new folder for the certificates}"
cd "$1"

key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
openssl req -x509 "${key[@]}" -days 365 -subj "/CN=dspur authority" -keyout ca.key -out ca.pem \
    -addext "keyUsage=critical,keyCertSign" 2>/dev/null
openssl req "${key[@]}" -subj "/CN=dspur" -keyout member.key 2>/dev/null |
    openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial 1 -days 365 -out member.pem \
        -extfile <(printf 'authorityKeyIdentifier=keyid\nextendedKeyUsage=serverAuth,clientAuth\n') 2>/dev/null
rm ca.key  # so that nobody can sign another

member="{cert: '$PWD/member.pem', key: '$PWD/member.key'}"
cat > dask.yaml <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$PWD/ca.pem'
      scheduler: $member
      worker: $member
      client: $member
END
echo "export DASK_CONFIG=$(printf %q "$PWD/dask.yaml")"
