# A frontend agent finds faults and retests the fixes; a backend agent makes them.
roles:
  frontend-agent:
    can_handoff_to: [backend-agent]
    instructions: You own the web client. Reproduce a fault and record its request id before you hand it off.
    scope:
      allowed_repositories: [web-client]
      allowed_tools: [repo_read, patch_write, test_run, browser]
    retest_scope:
      allowed_tools: [browser, test_run]
      allowed_resources: [staging]
  backend-agent:
    can_handoff_to: [frontend-agent]
    instructions: You own the order services. Every fix comes with a regression test.
    scope:
      allowed_repositories: ["backend-*"]
      allowed_tools: [repo_read, patch_write, test_run, git_push]
      denied_actions: [production_write]
  ci:
    kind: ci
