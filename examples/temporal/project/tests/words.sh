set -ex
. ./slug.sh
test "$(slug 'Hello World')" = hello-world
test "$(slug 'Release 2')" = release-2
