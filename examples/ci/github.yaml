# .github/workflows/test.yaml. The runner needs `taskledger` on its PATH; curl.sh does without it.
name: test
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # Test the commit that an agent will submit, not the pull request's merge commit.
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
      - id: tests
        run: pytest --junitxml=junit.xml
      # In a matrix, add --name with the matrix's values, or one leg's pass replaces another's failure.
      - if: ${{ !cancelled() }}
        run: taskledger report junit.xml --exit-code ${{ steps.tests.outcome == 'success' && '0' || '1' }}
        env:
          TASKLEDGER_URL: ${{ vars.TASKLEDGER_URL }}
          TASKLEDGER_TOKEN: ${{ secrets.TASKLEDGER_CI_TOKEN }}
