# Two coding agents. The reviewer finds faults, hands them over and retests the fixes; the coder makes them.
# After an edit, run `taskledger init` again, or `taskledger role apply` on this file.
roles:
  reviewer:
    purpose: Finds and describes faults, and retests the fixes.
    can_handoff_to: [coder]
    instructions: Reproduce a fault, and say how to tell that it is fixed, before you hand it off. Retest the very commit that was submitted.
    # The most that it may ever do.
    scope: &looking
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, test_run]
    default_authority: *looking
    retest_scope: *looking
  coder:
    purpose: Changes the code.
    can_handoff_to: [reviewer]
    instructions: Work on a branch. Every fix comes with a test. Record what you rule out.
    scope:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, patch_write, test_run, git_push]
      denied_actions: [production_write]
    # What it may do when a task does not say. It pushes only when the task allows it, or a human grants it.
    default_authority:
      allowed_repositories: ["*"]
      allowed_tools: [repo_read, patch_write, test_run]
  # For the token with which CI posts test reports.
  ci:
    kind: ci
tools:
  production_write:
    commands: [kubectl apply, kubectl delete, helm upgrade, terraform apply]
