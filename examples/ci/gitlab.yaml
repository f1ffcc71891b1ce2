# .gitlab-ci.yml, with TASKLEDGER_URL and a masked TASKLEDGER_TOKEN among the project's variables.
# Commit the script `taskledger` from this folder as .ci/taskledger.
# The image needs git, curl and jq. `parallel` and `parallel:matrix` need no flag.
test:
  script:
    - .ci/taskledger report junit.xml -- pytest --junitxml=junit.xml

merged:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - >
      curl --silent --show-error --fail --header "JOB-TOKEN: $CI_JOB_TOKEN" --output requests.json
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/repository/commits/$CI_COMMIT_SHA/merge_requests"
    - >
      for old in $(jq -r '.[] | select(.state == "merged") | .sha' requests.json); do
      .ci/taskledger merged "$old" --as "$CI_COMMIT_SHA"; done
