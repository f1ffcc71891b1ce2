# Three tiers with rising permissions and longer SLAs, under a human director.
# A ticket that nobody accepts in time, or that breaches its SLA, moves up a tier by itself.
roles:
  intake:
    can_handoff_to: [l1]
    escalate_to: director
    instructions: You speak for the customer. Close a ticket only when they confirm that it is solved.
  l1:
    can_handoff_to: [l2]
    escalate_to: director
    respond_within_seconds: 300
    on_stall: l2
    finish_within_seconds: 900
    on_breach: l2
    instructions: Solve what the knowledge base covers. Record what you tried before you hand up.
    scope:
      allowed_tools: [kb_search, ticket_reply]
    default_authority:
      allowed_tools: [kb_search, ticket_reply]
  l2:
    can_handoff_to: [engineering]
    escalate_to: director
    respond_within_seconds: 900
    on_stall: engineering
    finish_within_seconds: 14400
    on_breach: engineering
    instructions: Diagnose from logs and accounts. Never ask the customer what the record already says.
    scope:
      allowed_tools: [kb_search, ticket_reply, log_read, account_read, refund]
    default_authority:
      allowed_tools: [kb_search, ticket_reply, log_read, account_read]
  engineering:
    escalate_to: director
    finish_within_seconds: 86400
    instructions: Fix the cause, and say in your result what the customer should do next.
    scope:
      allowed_tools: ["*"]
      allowed_repositories: ["*"]
      denied_actions: [production_write]
    default_authority:
      allowed_tools: [repo_read, patch_write, test_run, log_read]
      allowed_repositories: ["*"]
  director:
    kind: human
    can_handoff_to: ["*"]
    escalate_to: director
