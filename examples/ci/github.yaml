# .github/workflows/test.yaml. Commit the script `taskledger` from this folder as .ci/taskledger.
name: test
on:
  push:
    branches: [main]
  pull_request:
  # Unlike `pull_request`, this has the secrets for a fork's merge. Its job checks out only the default branch.
  pull_request_target:
    types: [closed]
env:
  TASKLEDGER_URL: ${{ vars.TASKLEDGER_URL }}
jobs:
  test:
    if: github.event_name != 'pull_request_target'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install pytest
      # With the leg's number, the ledger also waits for the legs that have not started.
      - run: .ci/taskledger report junit.xml --shard "$((LEG + 1))/$LEGS" -- pytest --junitxml=junit.xml
        env:
          TASKLEDGER_TOKEN: ${{ secrets.TASKLEDGER_CI_TOKEN }}
          LEG: ${{ strategy.job-index }}
          LEGS: ${{ strategy.job-total }}
  merged:
    if: github.event.pull_request.merged
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.repository.default_branch }}
      - run: .ci/taskledger merged "$OLD" --as "$NEW"
        env:
          TASKLEDGER_TOKEN: ${{ secrets.TASKLEDGER_CI_TOKEN }}
          OLD: ${{ github.event.pull_request.head.sha }}
          NEW: ${{ github.event.pull_request.merge_commit_sha }}
