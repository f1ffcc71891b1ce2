# An orchestrator fans a question out as children, compares their results in its context pack,
# and passes the winner to a fixer, who hands control back.
roles:
  orchestrator:
    can_handoff_to: [database-investigator, network-investigator, code-investigator, fixer]
    instructions: Give each hypothesis to one investigator as a child task. Decide only when all have reported.
    scope: &looking
      allowed_tools: [repo_read, test_run]
      allowed_repositories: ["*"]
    default_authority: *looking
    retest_scope: *looking
  database-investigator: &investigator
    finish_within_seconds: 1800
    instructions: Test one hypothesis and change nothing. A clean refutation is a good result.
    scope: &reading
      allowed_tools: [repo_read, log_read, trace_read]
      allowed_repositories: ["*"]
    default_authority: *reading
  network-investigator: *investigator
  code-investigator: *investigator
  fixer:
    instructions: Make the change, record the commit, and offer the task back to the orchestrator.
    scope: &editing
      allowed_tools: [repo_read, patch_write, test_run]
      allowed_repositories: ["*"]
    default_authority: *editing
