# A frontend agent finds faults and retests the fixes; a backend agent makes them.
roles:
  frontend-agent:
    purpose: Fixes the web client, and retests what it hands off.
    can_handoff_to: [backend-agent]
    instructions: You own the web client. Reproduce a fault and record its request id before you hand it off.
    scope:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, patch_write, test_run, browser]
    default_authority:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, patch_write, test_run, browser]
    retest_scope:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, browser, test_run]
      allowed_resources: [staging]
  backend-agent:
    purpose: Fixes the order services.
    can_handoff_to: [frontend-agent]
    instructions: You own the order services. Every fix comes with a regression test.
    scope:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, patch_write, test_run, git_push]
      denied_actions: [production_write]
    # It pushes only when the task says so, or a human grants it.
    default_authority:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, patch_write, test_run]
  ci:
    kind: ci
tools:
  production_write:
    commands: [kubectl apply, kubectl delete, helm upgrade, terraform apply]
