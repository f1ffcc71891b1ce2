# A ticket for the team in teams/support-desk.yaml, sent by its `intake` role.
task_id: ticket-881
to_role: l1
goal: The customer was charged twice for order 881
sentiment: frustrated
known_facts:
  - order: 881
  - statement: The card shows two charges of 49.00, three seconds apart
    evidence: ticket://881/attachment/1
acceptance:
  - The second charge is refunded
  - The customer has been told why it happened
required_evidence: [resolution]
next_required: A resolution that the customer can read
# Each tier gets as much of this as its role's scope allows.
authority:
  allowed_tools: [kb_search, ticket_reply, log_read, account_read, refund]
