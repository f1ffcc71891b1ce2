#!/bin/sh
# Runs a test command, and uploads its report whether or not it passed. Needs curl 7.87 or later.
#   curl.sh unit junit.xml pytest --junitxml=junit.xml
# On a pull request that CI has merged for testing, set COMMIT to the request's head commit.
set -u
name=$1 report=$2
shift 2
"$@"
status=$?
[ -f "$report" ] || report=/dev/null
curl --silent --show-error --fail-with-body --retry 5 \
    --header "Authorization: Bearer $TASKLEDGER_TOKEN" \
    --url-query "commit=${COMMIT:-$(git rev-parse HEAD)}" --url-query "name=$name" --url-query "exit_code=$status" \
    --data-binary "@$report" "$TASKLEDGER_URL/reports" || exit
exit "$status"
