set -ex
. ./slug.sh
test "$(slug '  Ready, set... go!  ')" = ready-set-go
test "$(slug '?!')" = ''
