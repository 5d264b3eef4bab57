#!/bin/sh
# compose_images.sh WORK STORE, in a clone: builds deploy/Dockerfile with Podman, and fills a Docker store for compose.yaml.
# Its base image and those of PostgreSQL and Redis are one Debian 12 made on the spot, with this computer's mirrors.
set -eu
work=$1 store=$2
run=$(mktemp -d)  # Podman refuses a long path here
podman="podman --root $work/store --runroot $run --events-backend none"
build="$podman build --quiet --pull=never --network host --isolation chroot"
trap '$podman rmi --all --force > /dev/null; rm -rf $run' EXIT

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
mmdebstrap --quiet --variant=apt --include=python3-venv,python-is-python3,ca-certificates \
  --customize-hook='copy-in /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs' bookworm "$work/base.tar" "$mirror"
$podman import --quiet --change 'ENV PATH=/usr/bin:/usr/sbin' --change 'ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt' \
  "$work/base.tar" docker.io/library/python:3.12-slim-bookworm
$build --file deploy/Dockerfile --tag docker.io/library/nodeyard-site .
$podman tag nodeyard-site docker.io/library/nodeyard-worker

mkdir "$work/servers"
cat > "$work/servers/postgres" <<'END'
#!/bin/sh -e
echo "$POSTGRES_PASSWORD" > /tmp/password
cd /var/lib/postgresql/data
if [ ! -e PG_VERSION ]; then
  initdb --no-sync --encoding UTF8 --username "$POSTGRES_USER" --pwfile /tmp/password .
  echo 'host all all all scram-sha-256' >> pg_hba.conf
  echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -D . postgres
fi
exec postgres -D . -c listen_addresses='*' -c unix_socket_directories=
END
cat > "$work/servers/Dockerfile" <<'END'
FROM python:3.12-slim-bookworm
RUN apt-get update && apt-get install --yes --no-install-recommends postgresql-common \
    && echo create_main_cluster = false > /etc/postgresql-common/createcluster.conf \
    && apt-get install --yes --no-install-recommends postgresql-15 redis-server \
    && rm -rf /var/lib/apt/lists/* /usr/lib/*/libLLVM* /usr/lib/*/libz3* /usr/lib/postgresql/15/lib/bitcode /usr/lib/postgresql/15/lib/llvmjit.so \
    && install -d -m 700 -o postgres /var/lib/postgresql/data \
    && printf '#!/bin/sh\nexec /usr/bin/redis-server "$@" --protected-mode no\n' > /usr/local/bin/redis-server \
    && chmod +x /usr/local/bin/redis-server
COPY postgres /start
ENV PATH=/usr/local/bin:/usr/lib/postgresql/15/bin:/usr/bin
USER postgres
CMD ["sh", "-e", "/start"]
END
$build --tag docker.io/library/postgres:15 --tag docker.io/library/redis:7 "$work/servers"
$podman save --quiet --multi-image-archive --output "$work/images.tar" nodeyard-site nodeyard-worker postgres:15 redis:7

# The guest's own version of Docker loads them here in seconds. On the guest that takes over a quarter of an hour.
PATH=$DOCKER_PACKAGES/usr/bin:$DOCKER_PACKAGES/usr/sbin:$PATH unshare --net --pid --fork --mount-proc sh -ec '
  mount -t tmpfs none /run
  dockerd --data-root "$0" --storage-driver overlay2 --bridge none --iptables=false --log-level error &
  timeout 120 sh -c "until docker version > /dev/null 2>&1; do sleep 1; done"
  docker load --quiet --input "$1"
  kill $! && wait' "$store" "$work/images.tar"
