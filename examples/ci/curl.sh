#!/bin/sh
# Runs a test command, uploads its report whether or not it passed, and exits as it did. Needs curl 7.87 or later.
#   curl.sh unit junit.xml pytest --junitxml=junit.xml
# Give each leg of a matrix a name of its own. On a pull request that CI has merged for testing, set COMMIT to the
# request's head commit. After a squash or a rebase, POST {"commit": OLD, "as": NEW} to /merges.
set -u
name=$1 report=$2
shift 2
if [ -z "${TASKLEDGER_TOKEN:-}" ]; then
    echo "TASKLEDGER_TOKEN is not set, so nothing is reported." >&2
    exec "$@"
fi
commit=${COMMIT:-$(git rev-parse HEAD)}
key=$(date +%s)-$$

post() {
    curl --silent --show-error --fail-with-body --retry 3 --header "Authorization: Bearer $TASKLEDGER_TOKEN" \
        --url-query "commit=$commit" --url-query "name=$name" --url-query "key=$key" "$@" "$TASKLEDGER_URL/reports"
}
running() {
    post --url-query running=true --max-time 5 --data '' >/dev/null
}

rm -f "$report"
running
(while sleep 30 && kill -0 $$; do running; done) >/dev/null 2>&1 &
keeping_alive=$!
(unset TASKLEDGER_TOKEN && exec "$@")
status=$?
kill "$keeping_alive"
[ -f "$report" ] || report=/dev/null
post --url-query "exit_code=$status" --data-binary "@$report"
exit "$status"
