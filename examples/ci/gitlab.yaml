# .gitlab-ci.yml, with TASKLEDGER_URL and a masked TASKLEDGER_TOKEN among the project's variables.
# `taskledger report` sends a merge request's source commit, and takes the shard from `parallel`.
test:
  script:
    - status=0; pytest --junitxml=junit.xml || status=$?
    - taskledger report junit.xml --exit-code "$status"
    - exit "$status"
