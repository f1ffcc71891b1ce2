openapi: "3.1.0"
info:
  title: taskledger
  version: "0.1.0"
  description: >-
    A ledger through which AI agents hand work to each other. A body is read as
    JSON if sent as application/json, and as YAML otherwise.
servers:
- url: http://127.0.0.1:7420
security:
- bearer: []
paths:
  /tasks:
    post:
      operationId: create
      summary: Create a task, and offer it if `to_role` is given
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                goal:
                  type: string
                  minLength: 1
                  description: What the task is for. In a later offer it narrows the goal for that hop.
                to_role:
                  type: string
                  minLength: 1
                  description: The role to offer the task to.
                next_required:
                  type: string
                  minLength: 1
                  description: What the receiver must produce next.
                reason:
                  type: string
                  minLength: 1
                  description: Why the work is passed on. Kept as a decision.
                handoff_id:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: A name for this handoff; `handoff-N` if absent.
                known_facts:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        evidence:
                          type: string
                      required:
                      - statement
                    - type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                  description: "What is known: text, `key: value`, or a statement with its evidence."
                  default: []
                hypotheses:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        status:
                          type: string
                      required:
                      - statement
                  description: What is suspected. Each is unverified until confirmed with evidence.
                  default: []
                decisions:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was decided, and why.
                  default: []
                rejected_paths:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was ruled out, and why.
                  default: []
                open_questions:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: What nobody knows yet.
                  default: []
                artifacts:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      type:
                        description: Such as `commit`, `test_report` or `resolution`.
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      ref:
                        description: Where it is. `uri` means the same.
                        type: string
                        minLength: 1
                        x-alias: uri
                      version:
                        type: string
                      uri:
                        type: string
                        description: The same as `ref`.
                    required:
                    - ref
                  description: References to traces, commits, documents and the like.
                  default: []
                acceptance:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: The criteria that a passing retest must confirm.
                authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: >-
                    What the receiver may touch once it accepts; its role's default if none is
                    stated. Hooks know the tools repo_read, patch_write, test_run, git_push and browser.
                sentiment:
                  type: string
                  enum:
                  - calm
                  - uneasy
                  - frustrated
                  - angry
                  description: A customer's mood.
                verifier:
                  type: string
                  minLength: 1
                  description: The role that retests; the creator's by default.
                required_evidence:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The artifact types that a result needs; `commit` and `test_report` by default.
                  maxItems: 32
                required_jobs:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The CI jobs that must pass; those of the submitter's role by default.
                  maxItems: 64
                priority:
                  type: integer
                  format: uint8
                  minimum: 0
                  maximum: 4
                  description: 0 is the most urgent; 2 by default.
                labels:
                  type: object
                  additionalProperties:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: Names and values to filter by.
                  maxProperties: 64
                max_hops:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: How many handoffs may be accepted before a human must look; 5 by default.
                  maximum: 1000
                max_bounces:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    How many declines, questions, failed retests and the like before a human must
                    look; 10 by default.
                  maximum: 10000
                budget:
                  type: object
                  additionalProperties: false
                  properties:
                    tokens:
                      type: integer
                      format: uint64
                      minimum: 0
                      maximum: 1000000000000
                    cost:
                      type: number
                      format: double
                      minimum: 0
                      maximum: 1000000000000
                  description: Usage past this escalates.
                parent:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task that this one is a part of.
                depends_on:
                  type: array
                  items:
                    type: string
                    format: slug
                    pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                    maxLength: 128
                  description: Tasks that must close before this one is accepted.
                  maxItems: 256
                follows:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The finished task whose problem came back.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              description: A body with the fields that any write to a task may carry.
            example:
              goal: Find why the export stalls
              acceptance:
              - 10,000 orders export in 5 s
              labels:
                area: orders
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: list
      summary: List or search the tasks that you may see, newest first
      parameters:
      - name: state
        in: query
        required: false
        description: Only tasks in one of these states.
        schema:
          type: array
          items:
            type: string
            enum:
            - OPEN
            - OFFERED
            - ACCEPTED
            - IN_PROGRESS
            - AWAITING_CI
            - READY_FOR_RETEST
            - NEEDS_INFO
            - BLOCKED
            - CLOSED
            - CANCELED
          default: []
      - name: owner
        in: query
        required: false
        description: Only tasks that this role owns.
        schema:
          type: string
      - name: label
        in: query
        required: false
        description: Only tasks with all of these labels, each as `key=value`.
        schema:
          type: array
          items:
            type: string
          maxItems: 8
          default: []
      - name: q
        in: query
        required: false
        description: Words that the goal or the record must all hold, in any language.
        schema:
          type: string
      - name: order
        in: query
        required: false
        description: "`changed` gives one page of the tasks that changed last, from among the ledger's last 10,000 events. It takes no `q`."
        schema:
          type: string
          enum:
          - created
          - changed
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ListedPage"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/offer":
    post:
      operationId: offer
      summary: Offer a task to a role; you stay responsible until it accepts
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: The version that you last saw; 1 by default.
                goal:
                  type: string
                  minLength: 1
                  description: What the task is for. In a later offer it narrows the goal for that hop.
                to_role:
                  type: string
                  minLength: 1
                  description: The role to offer the task to.
                next_required:
                  type: string
                  minLength: 1
                  description: What the receiver must produce next.
                reason:
                  type: string
                  minLength: 1
                  description: Why the work is passed on. Kept as a decision.
                handoff_id:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: A name for this handoff; `handoff-N` if absent.
                known_facts:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        evidence:
                          type: string
                      required:
                      - statement
                    - type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                  description: "What is known: text, `key: value`, or a statement with its evidence."
                  default: []
                hypotheses:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        status:
                          type: string
                      required:
                      - statement
                  description: What is suspected. Each is unverified until confirmed with evidence.
                  default: []
                decisions:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was decided, and why.
                  default: []
                rejected_paths:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was ruled out, and why.
                  default: []
                open_questions:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: What nobody knows yet.
                  default: []
                artifacts:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      type:
                        description: Such as `commit`, `test_report` or `resolution`.
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      ref:
                        description: Where it is. `uri` means the same.
                        type: string
                        minLength: 1
                        x-alias: uri
                      version:
                        type: string
                      uri:
                        type: string
                        description: The same as `ref`.
                    required:
                    - ref
                  description: References to traces, commits, documents and the like.
                  default: []
                acceptance:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: The criteria that a passing retest must confirm.
                authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: >-
                    What the receiver may touch once it accepts; its role's default if none is
                    stated. Hooks know the tools repo_read, patch_write, test_run, git_push and browser.
                sentiment:
                  type: string
                  enum:
                  - calm
                  - uneasy
                  - frustrated
                  - angry
                  description: A customer's mood.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              description: An offer's version has a default, so that a packet file can be sent as it is.
            example:
              handoff_id: handoff-export-stall-23
              task_id: export-stall-23
              from_role: frontend-agent
              to_role: backend-agent
              goal: 查明 /orders/export 卡住的原因并修复，响应格式不变
              known_facts:
              - request_id: req-5107
              - frontend_version: 7be41d0
              - backend_version: c09a3f2
              - statement: /orders/list answers in 80 ms in the same environment
                evidence: trace://req-5111
              hypotheses:
              - statement: The export query may be waiting for a row lock
                status: unverified
              decisions:
              - statement: Keep the client timeout at 30 s
                why: A longer one would hide the stall, and the proxy cuts at 60 s anyway
              rejected_paths:
              - statement: Browser cache
                why: It stalls with the cache off and from curl
              open_questions:
              - Did it begin with Tuesday's index change?
              artifacts:
              - version: "1"
                ref: trace://req-5107
              authority:
                allowed_repositories:
                - backend-orders
                allowed_tools:
                - repo_read
                - patch_write
                - test_run
                denied_actions:
                - production_write
              acceptance:
              - 10,000 条订单在 5 秒内导出
              - The backend's regression tests pass
              - The response schema is unchanged
              next_required: A fix commit, its test report, and a deployment to retest against
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/accept":
    post:
      operationId: accept
      summary: Accept an offer, and become the task's holder
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                transition:
                  type: string
                  enum:
                  - ACCEPTED
                  - IN_PROGRESS
                  - NEEDS_INFO
                  description: "`IN_PROGRESS` also starts. `NEEDS_INFO` asks `question` in place of accepting."
                question:
                  type: string
                  minLength: 1
                  description: What you need to know before accepting.
                missing:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The packet fields that are lacking.
                  maxItems: 32
                  default: []
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 2
              transition: IN_PROGRESS
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/decline":
    post:
      operationId: decline
      summary: Decline an offer
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                reason:
                  type: string
                  minLength: 1
                  description: Why the offer ends.
                missing:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The packet fields that are lacking.
                  maxItems: 32
                  default: []
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 2
              reason: There is no request id to trace
              missing:
              - known_facts
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/withdraw":
    post:
      operationId: withdraw
      summary: Take back your offer
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                reason:
                  type: string
                  minLength: 1
                  description: Why the offer ends.
                missing:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The packet fields that are lacking.
                  maxItems: 32
                  default: []
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 2
              reason: The cause is in the client after all
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/start":
    post:
      operationId: start
      summary: Start work on a task that you accepted, or on your own
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 3
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/submit-result":
    post:
      operationId: submit_result
      summary: Submit your result and its evidence for a retest
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                artifacts:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      type:
                        description: Such as `commit`, `test_report` or `resolution`.
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      ref:
                        description: Where it is. `uri` means the same.
                        type: string
                        minLength: 1
                        x-alias: uri
                      version:
                        type: string
                      uri:
                        type: string
                        description: The same as `ref`.
                    required:
                    - ref
                  description: >-
                    One of each type in the task's `required_evidence`. A commit's `ref` ends in
                    its hash.
                  maxItems: 256
                  default: []
                summary:
                  type: string
                  description: What was done.
                await_ci:
                  type: boolean
                  description: If CI has not finished, the ledger holds the result until it has.
                  default: false
                transition:
                  type: string
                  enum:
                  - READY_FOR_RETEST
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              actor: backend-agent
              expected_version: 4
              transition: READY_FOR_RETEST
              artifacts:
              - type: commit
                ref: git://backend@4d7e9b1
              - type: test_report
                ref: ci://run-305
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/retest":
    post:
      operationId: retest
      summary: Pass a result, which closes the task, or fail it
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                passed:
                  type: boolean
                  description: True closes the task. False sends it back to its holder.
                tested:
                  anyOf:
                  - anyOf:
                    - type: string
                      minLength: 1
                    - type: array
                      items:
                        type: string
                        minLength: 1
                      minItems: 1
                      maxItems: 256
                    description: One text, with commas between several names, or a list.
                  description: >-
                    Each commit of the result, or a deployment of it. Required to pass a result
                    that has one.
                criteria_met:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The ids of the criteria that hold. Passing takes all of them.
                  default: []
                reason:
                  type: string
                  minLength: 1
                  description: What is still wrong. Required to fail.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - passed
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 5
              passed: true
              tested: git://backend@4d7e9b1
              criteria_met:
              - C1
              - C2
              - C3
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/ask":
    post:
      operationId: ask
      summary: Pause a task until a question is answered
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                question:
                  type: string
                  minLength: 1
                  description: What you need to know.
                missing:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The packet fields that are lacking.
                  maxItems: 32
                  default: []
                to_role:
                  type: string
                  minLength: 1
                  description: A participant or a human. By default the sender, or for a verifier the owner.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - question
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 4
              question: Which tenant was this?
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/request":
    post:
      operationId: request
      summary: Pause a task until a human grants it more authority
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: What you need on top of what you have.
                reason:
                  type: string
                  minLength: 1
                  description: Why you need it.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - authority
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 4
              authority:
                allowed_tools:
                - git_push
              reason: CI needs the branch
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/grant":
    post:
      operationId: grant
      summary: As a human, add to a task's authority, and resume it
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: What to add to the task's authority; what was requested by default.
                reason:
                  type: string
                  minLength: 1
                  description: A note for the holder.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 5
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/block":
    post:
      operationId: block
      summary: Pause a task that cannot go on
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                reason:
                  type: string
                  minLength: 1
                  description: What is in the way.
                on_task:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: An unfinished task. This one resumes by itself when that one ends.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 4
              reason: Staging is down
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/resume":
    post:
      operationId: resume
      summary: Answer the open question, or end a block or an escalation
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                answer:
                  type: string
                  minLength: 1
                  description: The answer to the open question, or a note on ending a block or an escalation.
                  x-alias: reason
                already_in:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: The id of the entry that already answers the question.
                keep_question:
                  type: boolean
                  description: End an escalation and leave an open question open. `answer` is then only a note.
                  default: false
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
                reason:
                  type: string
                  description: The same as `answer`.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 5
              answer: Tenant 4471
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/release":
    post:
      operationId: release
      summary: Let go of a task, for another agent of your role
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                reason:
                  type: string
                  minLength: 1
                  description: Why.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 4
              reason: Out of context
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/takeover":
    post:
      operationId: takeover
      summary: Become the holder after a lapse, a release or your own restart
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 5
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/amend":
    post:
      operationId: amend
      summary: Change a task's terms; `acceptance` replaces the criteria
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                goal:
                  type: string
                  minLength: 1
                  description: What the task is for. In a later offer it narrows the goal for that hop.
                to_role:
                  type: string
                  minLength: 1
                  description: The role to offer the task to.
                next_required:
                  type: string
                  minLength: 1
                  description: What the receiver must produce next.
                reason:
                  type: string
                  minLength: 1
                  description: Why the work is passed on. Kept as a decision.
                handoff_id:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: A name for this handoff; `handoff-N` if absent.
                known_facts:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        evidence:
                          type: string
                      required:
                      - statement
                    - type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                  description: "What is known: text, `key: value`, or a statement with its evidence."
                  default: []
                hypotheses:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        status:
                          type: string
                      required:
                      - statement
                  description: What is suspected. Each is unverified until confirmed with evidence.
                  default: []
                decisions:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was decided, and why.
                  default: []
                rejected_paths:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was ruled out, and why.
                  default: []
                open_questions:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: What nobody knows yet.
                  default: []
                artifacts:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      type:
                        description: Such as `commit`, `test_report` or `resolution`.
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      ref:
                        description: Where it is. `uri` means the same.
                        type: string
                        minLength: 1
                        x-alias: uri
                      version:
                        type: string
                      uri:
                        type: string
                        description: The same as `ref`.
                    required:
                    - ref
                  description: References to traces, commits, documents and the like.
                  default: []
                acceptance:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: The criteria that a passing retest must confirm.
                authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: >-
                    What the receiver may touch once it accepts; its role's default if none is
                    stated. Hooks know the tools repo_read, patch_write, test_run, git_push and browser.
                sentiment:
                  type: string
                  enum:
                  - calm
                  - uneasy
                  - frustrated
                  - angry
                  description: A customer's mood.
                verifier:
                  type: string
                  minLength: 1
                  description: The role that retests; the creator's by default.
                required_evidence:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The artifact types that a result needs; `commit` and `test_report` by default.
                  maxItems: 32
                required_jobs:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The CI jobs that must pass; those of the submitter's role by default.
                  maxItems: 64
                priority:
                  type: integer
                  format: uint8
                  minimum: 0
                  maximum: 4
                  description: 0 is the most urgent; 2 by default.
                labels:
                  type: object
                  additionalProperties:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: Names and values to filter by.
                  maxProperties: 64
                max_hops:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: How many handoffs may be accepted before a human must look; 5 by default.
                  maximum: 1000
                max_bounces:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    How many declines, questions, failed retests and the like before a human must
                    look; 10 by default.
                  maximum: 10000
                budget:
                  type: object
                  additionalProperties: false
                  properties:
                    tokens:
                      type: integer
                      format: uint64
                      minimum: 0
                      maximum: 1000000000000
                    cost:
                      type: number
                      format: double
                      minimum: 0
                      maximum: 1000000000000
                  description: Usage past this escalates.
                parent:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task that this one is a part of.
                depends_on:
                  type: array
                  items:
                    type: string
                    format: slug
                    pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                    maxLength: 128
                  description: Tasks that must close before this one is accepted.
                  maxItems: 256
                follows:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The finished task whose problem came back.
                add_acceptance:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: >-
                    Criteria to add. Unlike `acceptance`, it cannot undo what someone else has
                    added meanwhile.
                  default: []
                drop_acceptance:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The ids of criteria to drop.
                  default: []
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 2
              priority: 0
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/escalate":
    post:
      operationId: escalate
      summary: Stop a task until a human has looked
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                reason:
                  type: string
                  minLength: 1
                  description: Why.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 4
              reason: The fix needs a production migration
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/reassign":
    post:
      operationId: reassign
      summary: As a human, take a task back and offer it to a role
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                goal:
                  type: string
                  minLength: 1
                  description: What the task is for. In a later offer it narrows the goal for that hop.
                to_role:
                  type: string
                  minLength: 1
                  description: The role to offer the task to.
                next_required:
                  type: string
                  minLength: 1
                  description: What the receiver must produce next.
                reason:
                  type: string
                  minLength: 1
                  description: Why the work is passed on. Kept as a decision.
                handoff_id:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: A name for this handoff; `handoff-N` if absent.
                known_facts:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        evidence:
                          type: string
                      required:
                      - statement
                    - type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                  description: "What is known: text, `key: value`, or a statement with its evidence."
                  default: []
                hypotheses:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        status:
                          type: string
                      required:
                      - statement
                  description: What is suspected. Each is unverified until confirmed with evidence.
                  default: []
                decisions:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was decided, and why.
                  default: []
                rejected_paths:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was ruled out, and why.
                  default: []
                open_questions:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: What nobody knows yet.
                  default: []
                artifacts:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      type:
                        description: Such as `commit`, `test_report` or `resolution`.
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      ref:
                        description: Where it is. `uri` means the same.
                        type: string
                        minLength: 1
                        x-alias: uri
                      version:
                        type: string
                      uri:
                        type: string
                        description: The same as `ref`.
                    required:
                    - ref
                  description: References to traces, commits, documents and the like.
                  default: []
                acceptance:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: The criteria that a passing retest must confirm.
                authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: >-
                    What the receiver may touch once it accepts; its role's default if none is
                    stated. Hooks know the tools repo_read, patch_write, test_run, git_push and browser.
                sentiment:
                  type: string
                  enum:
                  - calm
                  - uneasy
                  - frustrated
                  - angry
                  description: A customer's mood.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 5
              to_role: database-agent
              reason: This is an index problem
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/cancel":
    post:
      operationId: cancel
      summary: Cancel a task and its open children
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: >-
                    The version that you last saw. If the task has moved since, the command is
                    refused.
                reason:
                  type: string
                  minLength: 1
                  description: Why.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - expected_version
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              expected_version: 2
              reason: The export was removed
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/reopen":
    post:
      operationId: reopen
      summary: Make an ended task's follow-up, and offer it to its last owner
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expected_version:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: If given, must be the ended task's.
                new_task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The follow-up's id; a UUIDv7 if absent.
                reason:
                  type: string
                  minLength: 1
                  description: Why.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - reason
              description: A body with the fields that any write to a task may carry.
            example:
              reason: The export stalls again
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  /claim:
    post:
      operationId: claim
      summary: Accept the most urgent offer, or take over a lapsed or released task
      parameters:
      - name: wait
        in: query
        required: false
        description: How many seconds to wait if there is nothing yet.
        schema:
          type: number
          format: double
          minimum: 0
          maximum: 55
          default: 0.0
      - name: repository
        in: query
        required: false
        description: Only tasks whose authority lists one of these repositories, or none.
        schema:
          type: array
          items:
            type: string
            format: line
            minLength: 1
            maxLength: 256
          maxItems: 8
          default: []
      - name: label
        in: query
        required: false
        description: Only tasks with all of these labels, each as `key=value`.
        schema:
          type: array
          items:
            type: string
          maxItems: 8
          default: []
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        "204":
          description: There is none.
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/record":
    post:
      operationId: record
      summary: Add to the record, or confirm, refute or retract entries
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                known_facts:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        evidence:
                          type: string
                      required:
                      - statement
                    - type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                  description: "What is known: text, `key: value`, or a statement with its evidence."
                  default: []
                hypotheses:
                  type: array
                  items:
                    anyOf:
                    - type: string
                      minLength: 1
                    - type: object
                      additionalProperties: false
                      properties:
                        statement:
                          type: string
                          minLength: 1
                        status:
                          type: string
                      required:
                      - statement
                  description: What is suspected. Each is unverified until confirmed with evidence.
                  default: []
                decisions:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was decided, and why.
                  default: []
                rejected_paths:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      statement:
                        type: string
                        minLength: 1
                      why:
                        type: string
                        minLength: 1
                      evidence:
                        type: string
                    required:
                    - statement
                    - why
                  description: What was ruled out, and why.
                  default: []
                open_questions:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: What nobody knows yet.
                  default: []
                artifacts:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      type:
                        description: Such as `commit`, `test_report` or `resolution`.
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      ref:
                        description: Where it is. `uri` means the same.
                        type: string
                        minLength: 1
                        x-alias: uri
                      version:
                        type: string
                      uri:
                        type: string
                        description: The same as `ref`.
                    required:
                    - ref
                  description: References to traces, commits, documents and the like.
                  default: []
                acceptance:
                  type: array
                  items:
                    type: string
                    minLength: 1
                  description: The criteria that a passing retest must confirm.
                confirm:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      id:
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      evidence:
                        type: string
                        minLength: 1
                    required:
                    - id
                    - evidence
                  description: Hypotheses that become facts.
                refute:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      id:
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      why:
                        type: string
                        minLength: 1
                    required:
                    - id
                    - why
                  description: Hypotheses, facts or decisions that become rejected paths.
                retract:
                  type: array
                  items:
                    type: object
                    additionalProperties: false
                    properties:
                      id:
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                      why:
                        type: string
                        minLength: 1
                    required:
                    - id
                    - why
                  description: Entries to take out of the record. Never a criterion.
                sentiment:
                  type: string
                  enum:
                  - calm
                  - uneasy
                  - frustrated
                  - angry
                  description: A customer's mood.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              description: A body with the fields that any write to a task may carry.
            example:
              known_facts:
              - The query waits 29 s for a row lock
              confirm:
              - id: H1
                evidence: trace://req-5120
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/messages":
    post:
      operationId: message
      summary: Say something that changes nothing
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                text:
                  type: string
                  minLength: 1
                  description: Talk. It changes no state and no authority, and stays out of context packs.
                sentiment:
                  type: string
                  enum:
                  - calm
                  - uneasy
                  - frustrated
                  - angry
                  description: A customer's mood.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - text
              description: A body with the fields that any write to a task may carry.
            example:
              text: Reproduced on staging
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: messages
      summary: A task's messages
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: after_seq
        in: query
        required: false
        description: Only events after this one.
        schema:
          type: integer
          format: uint32
          minimum: 0
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/MessageViewPage"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/heartbeat":
    post:
      operationId: heartbeat
      summary: Renew your lease
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              description: A body with the fields that any write to a task may carry.
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/usage":
    post:
      operationId: usage
      summary: Add to the tokens and cost spent on a task
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tokens:
                  type: integer
                  format: uint64
                  minimum: 0
                  description: Model tokens spent.
                  maximum: 1000000000000
                  default: 0
                cost:
                  type: number
                  format: double
                  description: Money spent, in the unit of the task's budget.
                  minimum: 0
                  maximum: 1000000000000
                  default: 0.0
                seconds:
                  type: number
                  format: double
                  description: How long the agent's run took, if this is the report of one that has just ended.
                  minimum: 0
                  maximum: 316224000
                exit_code:
                  type: integer
                  format: int64
                  description: That run's exit code.
                output:
                  type: string
                  description: The end of that run's output. Well-known credentials in it are masked.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              description: A body with the fields that any write to a task may carry.
            example:
              tokens: 18400
              cost: 0.31
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/dismiss":
    post:
      operationId: dismiss
      summary: As a human, dismiss attention flags
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                code:
                  type: string
                  enum:
                  - handoff_not_allowed
                  - stalled
                  - sla_breached
                  - lease_lapsed
                  - dependency_canceled
                  - failing_evidence
                  - deployed_without_result
                  - lock_held
                  - overdue
                  - ci_silent
                  - delivery_failed
                  description: The flag to dismiss; all of them if absent.
                up_to_seq:
                  type: integer
                  format: uint32
                  minimum: 0
                  description: The task's `seq` when you read it. Flags raised since then stay.
                reason:
                  type: string
                  description: Why it needs no action.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              description: A body with the fields that any write to a task may carry.
            example:
              code: stalled
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/locks":
    post:
      operationId: lock
      summary: "Lock shared resources: all or none"
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: wait
        in: query
        required: false
        description: How many seconds to wait if there is nothing yet.
        schema:
          type: number
          format: double
          minimum: 0
          maximum: 55
          default: 0.0
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                resources:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: "The names of the shared things to lock: all or none."
                  minItems: 1
                  maxItems: 256
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - resources
              description: A body with the fields that any write to a task may carry.
            example:
              resources:
              - staging-db
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
    delete:
      operationId: unlock
      summary: Release the task's locks
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: resource
        in: query
        required: false
        description: The one to release; all of the task's if absent.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/actions":
    post:
      operationId: action_begin
      summary: Ask before a side effect that must happen once
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                key:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: Names the side effect, such as `refund-order-881`.
                description:
                  type: string
                  minLength: 1
                  description: What is about to be done.
                scope:
                  type: string
                  enum:
                  - task
                  - project
                  description: "`project` makes the key one for all of your project's tasks; `task` by default."
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - key
              - description
              description: A body with the fields that any write to a task may carry.
            example:
              key: refund-881
              description: Refund order 881
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/actions/{key}":
    put:
      operationId: action_finish
      summary: Record how a side effect ended
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: key
        in: path
        required: true
        description: The key that the action was begun with.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                outcome:
                  type: string
                  enum:
                  - done
                  - failed
                  description: "`failed` allows another try."
                detail:
                  type: string
                  description: Such as a receipt, or the error.
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
                actor:
                  type: string
                  description: If given, must be your token's role.
                from_role:
                  type: string
                  description: If given, must be your token's role.
              required:
              - outcome
              description: A body with the fields that any write to a task may carry.
            example:
              outcome: done
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Answer"
        default:
          $ref: "#/components/responses/Problem"
  /inbox:
    get:
      operationId: inbox
      summary: What waits on your role, most urgent first
      parameters:
      - name: part
        in: query
        required: false
        description: Only this part of the inbox.
        schema:
          type: string
          enum:
          - escalations
          - questions
          - retests
          - work
          - flags
      - name: after
        in: query
        required: false
        description: "An earlier `next_cursor`: only what came after it. Or `now`."
        schema:
          type: string
      - name: wait
        in: query
        required: false
        description: How many seconds to wait if there is nothing yet.
        schema:
          type: number
          format: double
          minimum: 0
          maximum: 55
          default: 0.0
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - name: repository
        in: query
        required: false
        description: Only tasks whose authority lists one of these repositories, or none.
        schema:
          type: array
          items:
            type: string
            format: line
            minLength: 1
            maxLength: 256
          maxItems: 8
          default: []
      - name: label
        in: query
        required: false
        description: Only tasks with all of these labels, each as `key=value`.
        schema:
          type: array
          items:
            type: string
          maxItems: 8
          default: []
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/InboxItemPage"
        default:
          $ref: "#/components/responses/Problem"
  /queues:
    get:
      operationId: queues
      summary: "For each role whose tasks you may see: what waits on it, and who is at work"
      parameters:
      - name: role
        in: query
        required: false
        description: Only this role's.
        schema:
          type: string
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/QueuePage"
        default:
          $ref: "#/components/responses/Problem"
  /events:
    get:
      operationId: events
      summary: "The feed of events on the tasks that you may see; SSE with `Accept: text/event-stream`"
      parameters:
      - name: after
        in: query
        required: false
        description: "An earlier `next_cursor`: only what came after it. Or `now`."
        schema:
          type: string
      - name: wait
        in: query
        required: false
        description: How many seconds to wait if there is nothing yet.
        schema:
          type: number
          format: double
          minimum: 0
          maximum: 55
          default: 0.0
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/NoticePage"
            text/event-stream:
              schema:
                type: string
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}":
    get:
      operationId: show
      summary: A task with its record, handoffs and result
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: after_seq
        in: query
        required: false
        description: With `wait`, return when the task's `seq` is past this.
        schema:
          type: integer
          format: uint32
          minimum: 0
      - name: wait
        in: query
        required: false
        description: How many seconds to wait if there is nothing yet.
        schema:
          type: number
          format: double
          minimum: 0
          maximum: 55
          default: 0.0
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/TaskView"
        default:
          $ref: "#/components/responses/Problem"
    delete:
      operationId: erase
      summary: As a human, erase an ended task's content, and leave a tombstone
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "204":
          description: Done.
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/context":
    get:
      operationId: context
      summary: "The context pack: what you need to act, within a token budget"
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: max_tokens
        in: query
        required: false
        description: The token budget; 2000 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 1000000
      - name: since
        in: query
        required: false
        description: Leave out what you already had at this `seq`.
        schema:
          type: integer
          format: uint32
          minimum: 0
      - name: format
        in: query
        required: false
        description: "`markdown` by default."
        schema:
          type: string
          enum:
          - markdown
          - json
      - name: door
        in: query
        required: false
        description: How the reader makes its calls; `rest` by default.
        schema:
          type: string
          enum:
          - rest
          - mcp
          - cli
          - runner
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            text/markdown:
              schema:
                type: string
            application/json:
              schema:
                $ref: "#/components/schemas/Pack"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/events":
    get:
      operationId: log
      summary: A task's audit trail
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: after_seq
        in: query
        required: false
        description: Only events after this one.
        schema:
          type: integer
          format: uint32
          minimum: 0
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/EventPage"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/handoffs/{handoff_id}":
    get:
      operationId: handoff
      summary: A packet as it stood when offered
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: handoff_id
        in: path
        required: true
        description: >-
          Its `handoff_id` (the latest, if the id was used twice), or `handoff-N` for the
          task's Nth offer.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/OfferedPacket"
        default:
          $ref: "#/components/responses/Problem"
  /me:
    get:
      operationId: me
      summary: Your role, what it may do, and the tasks that it holds
      parameters:
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Me"
        default:
          $ref: "#/components/responses/Problem"
  /session:
    get:
      operationId: session
      summary: The tasks that this instance holds, and what the team's tools stand for
      parameters:
      - name: watching
        in: query
        required: false
        description: Other tasks to tell of.
        schema:
          type: array
          items:
            type: string
            format: slug
            pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
            maxLength: 128
          maxItems: 100
          default: []
      - name: peers
        in: query
        required: false
        description: Also tell of the tasks that other instances of your token hold.
        schema:
          type: boolean
          default: false
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SessionView"
        default:
          $ref: "#/components/responses/Problem"
  /authorize:
    post:
      operationId: authorize
      summary: Ask whether you may use a tool for a task
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                task_id:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The task that the work is for.
                tool:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: The tool about to be used.
                repository:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: The repository that it will touch.
                resource:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: The resource that it will touch.
                action:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: What it will do, to be matched against `denied_actions`.
                anywhere:
                  type: boolean
                  description: >-
                    The caller cannot tell what it will touch, so any place that the task lists
                    will do.
                  default: false
              required:
              - task_id
              - tool
            example:
              task_id: export-stall-23
              tool: patch_write
              repository: backend-orders
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Ruling"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/attachments":
    post:
      operationId: attach
      summary: Attach a file of up to 32 MiB, as an artifact of the record
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: name
        in: query
        required: true
        description: What to call the file.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - name: run_output
        in: query
        required: false
        description: >-
          It is what a run of the task's agent printed, which a task still takes when
          that run has ended it.
        schema:
          type: boolean
          default: false
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Attachment"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/attachments/{attachment_id}":
    get:
      operationId: download
      summary: An attachment's bytes
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: attachment_id
        in: path
        required: true
        description: Its id, such as `att_0193…`, which is in its artifact's `ref`.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
            "*/*":
              schema:
                type: string
                format: binary
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/attachments/{attachment_id}/excerpt":
    get:
      operationId: attachment
      summary: Read an attachment by lines or by a search, within a token budget
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: attachment_id
        in: path
        required: true
        description: Its id, such as `att_0193…`, which is in its artifact's `ref`.
        schema:
          type: string
      - name: from_line
        in: query
        required: false
        description: The first line, from 1.
        schema:
          type: integer
          format: uint32
          minimum: 1
      - name: to_line
        in: query
        required: false
        description: The last line.
        schema:
          type: integer
          format: uint32
          minimum: 1
      - name: q
        in: query
        required: false
        description: Only the lines that hold this text, in any case.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - name: max_tokens
        in: query
        required: false
        description: The token budget; 2000 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 100000
      - name: image
        in: query
        required: false
        description: If it is an image of up to 3.5 MiB, give that in base64.
        schema:
          type: boolean
          default: false
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Excerpt"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/redact":
    post:
      operationId: redact
      summary: As a human, replace a text with a marker wherever it went
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                text:
                  type: string
                  minLength: 1
                  description: The exact text to take out. The command line reads it from standard input.
                reason:
                  type: string
                  minLength: 1
                  description: Why. The history keeps this.
                commit:
                  type: string
                  format: commit
                  pattern: "[0-9a-fA-F]{7,64}$"
                  description: >-
                    Also redact CI's failures for this commit, which the task does not name, as
                    after a refused result.
              required:
              - text
              - reason
            example:
              text: sk-live-51Hx9
              reason: A key was pasted
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Redacted"
        default:
          $ref: "#/components/responses/Problem"
  /stats:
    get:
      operationId: stats
      summary: "Whether handing off pays: figures over the tasks that you may see"
      parameters:
      - name: since
        in: query
        required: false
        description: Only tasks created since this time, date or age, such as `2027-01-31` or `7d`.
        schema:
          type: string
      - name: group_by
        in: query
        required: false
        description: "`role`, `handoff` (solo against handed off), `label:KEY`, or the `hour`, `day` or `week` of creation."
        schema:
          type: string
          minLength: 1
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Stats"
        default:
          $ref: "#/components/responses/Problem"
  /reports:
    post:
      operationId: report
      summary: Upload a job's test reports for a commit, or say that it is running
      parameters:
      - name: commit
        in: query
        required: true
        description: The commit that was tested.
        schema:
          type: string
          format: commit
          pattern: "[0-9a-fA-F]{7,64}$"
      - name: name
        in: query
        required: true
        description: The CI job. Only a later attempt of the same job clears a failure.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - name: shard
        in: query
        required: false
        description: Which part of the job this is, as `1/3`.
        schema:
          type: string
      - name: variant
        in: query
        required: false
        description: Tells apart jobs of one name, as their workflows do.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - name: run
        in: query
        required: false
        description: The number of the pipeline or workflow run.
        schema:
          type: integer
          format: uint64
          minimum: 0
      - name: attempt
        in: query
        required: false
        description: Rises with each re-run. Reports of one run and attempt never replace each other.
        schema:
          type: integer
          format: uint64
          minimum: 0
      - name: fingerprint
        in: query
        required: false
        description: Says which of several such reports a later attempt is of.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - name: ref
        in: query
        required: false
        description: A link to the run.
        schema:
          type: string
      - name: exit_code
        in: query
        required: false
        description: The test runner's. Anything but 0 is a failure, whatever the file says.
        schema:
          type: integer
          format: int64
      - name: files
        in: query
        required: false
        description: "What the body is: one report (the default), a tar archive of several, or nothing."
        schema:
          type: string
          enum:
          - one
          - tar
          - none
      - name: missing
        in: query
        required: false
        description: Why a file of the job is not in the body. The job then cannot pass.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - name: running
        in: query
        required: false
        description: >-
          Says that the job has started and not ended. Repeat it at least every 3
          minutes, with the same `key`.
        schema:
          type: boolean
          default: false
      - name: key
        in: query
        required: false
        description: >-
          Any text that is new for each invocation. It ties the job's result to its
          `running` calls.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Report"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: reports
      summary: The reports uploaded for a commit
      parameters:
      - name: commit
        in: query
        required: true
        description: The commit's hash.
        schema:
          type: string
          format: commit
          pattern: "[0-9a-fA-F]{7,64}$"
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ReportPage"
        default:
          $ref: "#/components/responses/Problem"
  /deployments:
    post:
      operationId: deployed
      summary: Say that a commit now runs somewhere
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                commit:
                  type: string
                  format: commit
                  pattern: "[0-9a-fA-F]{7,64}$"
                  description: The commit that now runs there.
                ref:
                  type: string
                  minLength: 1
                  description: The place, as a verifier will name it in `tested`.
              required:
              - commit
              - ref
            example:
              commit: 4d7e9b1
              ref: https://staging.example.com
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Deployment"
        default:
          $ref: "#/components/responses/Problem"
  /merges:
    post:
      operationId: merged
      summary: Say what a commit became in a squash or a rebase
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                commit:
                  type: string
                  format: commit
                  pattern: "[0-9a-fA-F]{7,64}$"
                  description: The commit as it was submitted, such as a pull request's head.
                as:
                  type: string
                  format: commit
                  pattern: "[0-9a-fA-F]{7,64}$"
                  description: The commit that it became.
              required:
              - commit
              - as
            example:
              commit: 4d7e9b1
              as: 90c2f5e
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Merge"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/evidence":
    get:
      operationId: evidence
      summary: CI's reports, deployments and merges of every commit that a task has named
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Evidence"
        default:
          $ref: "#/components/responses/Problem"
  "/tasks/{task_id}/deliveries":
    get:
      operationId: delivery_list
      summary: A task's deliveries; with no task, the dead ones of all
      parameters:
      - name: task_id
        in: path
        required: true
        description: The task's id.
        schema:
          type: string
      - name: status
        in: query
        required: false
        description: Only those with this status. Across tasks it is `dead` by default.
        schema:
          type: string
          enum:
          - pending
          - delivered
          - dead
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DeliveryPage"
        default:
          $ref: "#/components/responses/Problem"
  /deliveries:
    get:
      operationId: delivery_list_all
      summary: The dead deliveries of the tasks that you may see, latest first
      parameters:
      - name: status
        in: query
        required: false
        description: Only those with this status. Across tasks it is `dead` by default.
        schema:
          type: string
          enum:
          - pending
          - delivered
          - dead
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DeliveryPage"
        default:
          $ref: "#/components/responses/Problem"
  "/deliveries/{id}/retry":
    post:
      operationId: delivery_retry
      summary: As a human, send a delivery again
      parameters:
      - name: id
        in: path
        required: true
        description: Its id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Delivery"
        default:
          $ref: "#/components/responses/Problem"
  /subscriptions:
    post:
      operationId: subscription_create
      summary: Send events to a webhook, or what needs a role to a chat
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                url:
                  type: string
                  minLength: 1
                  description: "Where to POST: your own receiver, or a chat's webhook."
                format:
                  type: string
                  enum:
                  - cloudevents
                  - slack
                  - discord
                  - feishu
                  - dingtalk
                  - wecom
                  - ntfy
                  description: "`cloudevents` by default, but for the well-known hosts of Slack, Discord, Feishu, DingTalk and WeCom."
                secret:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: The signing secret of a Feishu or DingTalk bot, or an ntfy access token.
                role:
                  type: string
                  minLength: 1
                  description: >-
                    For a webhook, only events of the tasks that this role may see. A chat is told
                    what needs this role.
                types:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: Only events of these types, such as `offered`.
                  minItems: 1
                  maxItems: 64
              required:
              - url
            example:
              url: https://hooks.example.com/ledger
              role: backend-agent
              types:
              - offered
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/IssuedSubscription"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: subscription_list
      summary: List the subscriptions, with their health
      parameters:
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SubscriptionPage"
        default:
          $ref: "#/components/responses/Problem"
  "/subscriptions/{id}/test":
    post:
      operationId: subscription_test
      summary: Send a trial message, and say what came of it
      parameters:
      - name: id
        in: path
        required: true
        description: Its id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Trial"
        default:
          $ref: "#/components/responses/Problem"
  "/subscriptions/{id}":
    delete:
      operationId: subscription_delete
      summary: Delete a subscription
      parameters:
      - name: id
        in: path
        required: true
        description: Its id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "204":
          description: Done.
        default:
          $ref: "#/components/responses/Problem"
  /team:
    get:
      operationId: team
      summary: >-
        The roles that can take part in tasks, and what those that you may hand to are
        for
      parameters:
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/TeammatePage"
        default:
          $ref: "#/components/responses/Problem"
  "/roles/{name}":
    put:
      operationId: role_set
      summary: Create or replace a role
      parameters:
      - name: name
        in: path
        required: true
        description: The role's name.
        schema:
          type: string
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                kind:
                  type: string
                  enum:
                  - agent
                  - human
                  - ci
                  description: >-
                    A human sees every task of its project and settles escalations. `ci` posts
                    reports and deployments, and sees no task.
                  default: agent
                project:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The team that it belongs to; `default` unless one is named.
                purpose:
                  type: string
                  minLength: 1
                  description: >-
                    What it is for, as the roles that may hand work to it are told. Its
                    `instructions` by default.
                can_handoff_to:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: The roles it may offer work to, or `*` for all in its project.
                  default: []
                reads_all:
                  type: boolean
                  description: Sees every task of its project.
                  default: false
                may_review_own:
                  type: boolean
                  description: May pass its own result. The task then shows as unreviewed.
                  default: false
                scope:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: The ceiling of its authority as a holder.
                  default: {}
                default_authority:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: Its authority as the holder of a task that gives it none.
                  default: {}
                retest_scope:
                  type: object
                  additionalProperties: false
                  properties:
                    allowed_repositories:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_tools:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    allowed_resources:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      maxItems: 256
                    denied_actions:
                      type: array
                      items:
                        type: string
                        format: name-pattern
                        minLength: 1
                        maxLength: 256
                      description: Matched against both the action and the tool. A denial in any layer wins.
                      maxItems: 256
                  description: Its authority while it retests.
                  default: {}
                required_jobs:
                  type: array
                  items:
                    type: string
                    format: line
                    minLength: 1
                    maxLength: 256
                  description: >-
                    The CI jobs that its results with commits must pass, unless the task lists its
                    own.
                  maxItems: 64
                  default: []
                instructions:
                  type: string
                  minLength: 1
                  description: Opens each of its context packs.
                lease_seconds:
                  type: integer
                  format: uint32
                  minimum: 1
                  description: How long a holder may be silent before another agent of the role can take over.
                  maximum: 316224000
                  default: 1800
                respond_within_seconds:
                  type: integer
                  format: uint32
                  minimum: 1
                  description: How long it may leave an offer, question, block, release or result unanswered.
                  maximum: 316224000
                  default: 3600
                on_stall:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: >-
                    The role that an offer moves on to when this one has not answered it in that
                    time.
                finish_within_seconds:
                  type: integer
                  format: uint32
                  minimum: 1
                  description: "Its SLA: how long it may work on a task after accepting it."
                  maximum: 316224000
                on_breach:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The role that a task is reassigned to when the SLA is breached.
                escalate_to:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: The human role that gets its escalations.
                  default: admin
                handoff_gate:
                  type: string
                  minLength: 1
                  description: A URL that must allow each of its offers.
            example:
              can_handoff_to:
              - backend-agent
              lease_seconds: 600
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RoleView"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: role_show
      summary: A role's settings
      parameters:
      - name: name
        in: path
        required: true
        description: The role's name.
        schema:
          type: string
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RoleView"
        default:
          $ref: "#/components/responses/Problem"
    delete:
      operationId: role_delete
      summary: Delete a role that nothing refers to
      parameters:
      - name: name
        in: path
        required: true
        description: The role's name.
        schema:
          type: string
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "204":
          description: Done.
        default:
          $ref: "#/components/responses/Problem"
  /roles:
    put:
      operationId: role_apply
      summary: Set a whole team at once, checked as a whole
      parameters:
      - name: dry_run
        in: query
        required: false
        description: >-
          Change nothing, and say what would change and which live tasks would lose
          authority.
        schema:
          type: boolean
          default: false
      - name: adopt
        in: query
        required: false
        description: >-
          Move roles and scopes that another project has into this file's, with their
          tasks and CI's reports.
        schema:
          type: boolean
          default: false
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                project:
                  type: string
                  format: slug
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                  maxLength: 128
                  description: >-
                    The project of its tools, and of each of its roles that names none; `default`
                    if absent.
                roles:
                  type: object
                  additionalProperties:
                    type: object
                    additionalProperties: false
                    properties:
                      kind:
                        type: string
                        enum:
                        - agent
                        - human
                        - ci
                        description: >-
                          A human sees every task of its project and settles escalations. `ci` posts
                          reports and deployments, and sees no task.
                        default: agent
                      project:
                        type: string
                        format: slug
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                        maxLength: 128
                        description: The team that it belongs to; `default` unless one is named.
                      purpose:
                        type: string
                        minLength: 1
                        description: >-
                          What it is for, as the roles that may hand work to it are told. Its
                          `instructions` by default.
                      can_handoff_to:
                        type: array
                        items:
                          type: string
                          format: line
                          minLength: 1
                          maxLength: 256
                        description: The roles it may offer work to, or `*` for all in its project.
                        default: []
                      reads_all:
                        type: boolean
                        description: Sees every task of its project.
                        default: false
                      may_review_own:
                        type: boolean
                        description: May pass its own result. The task then shows as unreviewed.
                        default: false
                      scope:
                        type: object
                        additionalProperties: false
                        properties:
                          allowed_repositories:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_tools:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_resources:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          denied_actions:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            description: Matched against both the action and the tool. A denial in any layer wins.
                            maxItems: 256
                        description: The ceiling of its authority as a holder.
                        default: {}
                      default_authority:
                        type: object
                        additionalProperties: false
                        properties:
                          allowed_repositories:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_tools:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_resources:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          denied_actions:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            description: Matched against both the action and the tool. A denial in any layer wins.
                            maxItems: 256
                        description: Its authority as the holder of a task that gives it none.
                        default: {}
                      retest_scope:
                        type: object
                        additionalProperties: false
                        properties:
                          allowed_repositories:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_tools:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_resources:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          denied_actions:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            description: Matched against both the action and the tool. A denial in any layer wins.
                            maxItems: 256
                        description: Its authority while it retests.
                        default: {}
                      required_jobs:
                        type: array
                        items:
                          type: string
                          format: line
                          minLength: 1
                          maxLength: 256
                        description: >-
                          The CI jobs that its results with commits must pass, unless the task lists its
                          own.
                        maxItems: 64
                        default: []
                      instructions:
                        type: string
                        minLength: 1
                        description: Opens each of its context packs.
                      lease_seconds:
                        type: integer
                        format: uint32
                        minimum: 1
                        description: How long a holder may be silent before another agent of the role can take over.
                        maximum: 316224000
                        default: 1800
                      respond_within_seconds:
                        type: integer
                        format: uint32
                        minimum: 1
                        description: How long it may leave an offer, question, block, release or result unanswered.
                        maximum: 316224000
                        default: 3600
                      on_stall:
                        type: string
                        format: slug
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                        maxLength: 128
                        description: >-
                          The role that an offer moves on to when this one has not answered it in that
                          time.
                      finish_within_seconds:
                        type: integer
                        format: uint32
                        minimum: 1
                        description: "Its SLA: how long it may work on a task after accepting it."
                        maximum: 316224000
                      on_breach:
                        type: string
                        format: slug
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                        maxLength: 128
                        description: The role that a task is reassigned to when the SLA is breached.
                      escalate_to:
                        type: string
                        format: slug
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                        maxLength: 128
                        description: The human role that gets its escalations.
                        default: admin
                      handoff_gate:
                        type: string
                        minLength: 1
                        description: A URL that must allow each of its offers.
                  description: Roles by name. Each replaces the role of that name; other roles stay.
                  minProperties: 1
                  maxProperties: 1000
                scopes:
                  type: object
                  additionalProperties: false
                  properties:
                    user:
                      type: object
                      additionalProperties:
                        type: object
                        additionalProperties: false
                        properties:
                          allowed_repositories:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_tools:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_resources:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          denied_actions:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            description: Matched against both the action and the tool. A denial in any layer wins.
                            maxItems: 256
                        description: What may be touched. Each name may end in `*`.
                      default: {}
                    tool:
                      type: object
                      additionalProperties:
                        type: object
                        additionalProperties: false
                        properties:
                          allowed_repositories:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_tools:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_resources:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          denied_actions:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            description: Matched against both the action and the tool. A denial in any layer wins.
                            maxItems: 256
                        description: What may be touched. Each name may end in `*`.
                      default: {}
                    resource:
                      type: object
                      additionalProperties:
                        type: object
                        additionalProperties: false
                        properties:
                          allowed_repositories:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_tools:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          allowed_resources:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            maxItems: 256
                          denied_actions:
                            type: array
                            items:
                              type: string
                              format: name-pattern
                              minLength: 1
                              maxLength: 256
                            description: Matched against both the action and the tool. A denial in any layer wins.
                            maxItems: 256
                        description: What may be touched. Each name may end in `*`.
                      default: {}
                  description: Scopes to set with them.
                tools:
                  type: object
                  additionalProperties:
                    type: object
                    additionalProperties: false
                    properties:
                      commands:
                        type: array
                        items:
                          type: string
                          format: line
                          minLength: 1
                          maxLength: 256
                        description: >-
                          A program, and words that must follow it in this order, such as `kubectl
                          apply`. Each may hold `*`.
                        maxItems: 256
                        default: []
                      mcp_tools:
                        type: array
                        items:
                          type: string
                          format: name-pattern
                          minLength: 1
                          maxLength: 256
                        description: As `SERVER/TOOL`, which may end in `*`.
                        maxItems: 256
                        default: []
                      resource:
                        type: string
                        format: line
                        minLength: 1
                        maxLength: 256
                        description: The resource that those calls touch, if the task must list one.
                    description: The calls of an agent program that count as using a tool of this name.
                  description: >-
                    For tools' names, the commands and MCP tools that count as using them. Each
                    replaces the one of that name.
                  default: {}
                  maxProperties: 256
              required:
              - roles
            example:
              roles:
                frontend-agent:
                  purpose: Fixes the web client, and retests what it hands off.
                  can_handoff_to:
                  - backend-agent
                  instructions: >-
                    You own the web client. Reproduce a fault and record its request id before you
                    hand it off.
                  scope:
                    allowed_repositories:
                    - "*"
                    allowed_tools:
                    - repo_read
                    - patch_write
                    - test_run
                    - browser
                  default_authority:
                    allowed_repositories:
                    - "*"
                    allowed_tools:
                    - repo_read
                    - patch_write
                    - test_run
                    - browser
                  retest_scope:
                    allowed_repositories:
                    - "*"
                    allowed_tools:
                    - repo_read
                    - browser
                    - test_run
                    allowed_resources:
                    - staging
                backend-agent:
                  purpose: Fixes the order services.
                  can_handoff_to:
                  - frontend-agent
                  instructions: You own the order services. Every fix comes with a regression test.
                  scope:
                    allowed_repositories:
                    - "*"
                    allowed_tools:
                    - repo_read
                    - patch_write
                    - test_run
                    - git_push
                    denied_actions:
                    - production_write
                  default_authority:
                    allowed_repositories:
                    - "*"
                    allowed_tools:
                    - repo_read
                    - patch_write
                    - test_run
                ci:
                  kind: ci
              tools:
                production_write:
                  commands:
                  - kubectl apply
                  - kubectl delete
                  - helm upgrade
                  - terraform apply
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Applied"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: role_list
      summary: List the roles
      parameters:
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RoleViewPage"
        default:
          $ref: "#/components/responses/Problem"
  /login-links:
    post:
      operationId: board
      summary: Make a one-time link that signs a browser in to the board
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/LoginLink"
        default:
          $ref: "#/components/responses/Problem"
  /tokens:
    post:
      operationId: token_create
      summary: Make a token for a role
      parameters:
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                role:
                  type: string
                  minLength: 1
                  description: The role that it speaks for.
                label:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: A note to tell it by.
                user:
                  type: string
                  format: line
                  minLength: 1
                  maxLength: 256
                  description: The person that it acts for, whose scope narrows its authority.
                expires_in_seconds:
                  type: integer
                  format: uint32
                  minimum: 1
                  description: Never, if absent.
                  maximum: 316224000
              required:
              - role
            example:
              role: backend-agent
              label: laptop
      responses:
        "201":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/IssuedToken"
        default:
          $ref: "#/components/responses/Problem"
    get:
      operationId: token_list
      summary: List the tokens, without their secrets
      parameters:
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ListedTokenPage"
        default:
          $ref: "#/components/responses/Problem"
    delete:
      operationId: token_revoke_user
      summary: Revoke all of a person's tokens, and release what they hold
      parameters:
      - name: user
        in: query
        required: true
        description: The person whose tokens are all to go.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/TokenPage"
        default:
          $ref: "#/components/responses/Problem"
  "/tokens/{id}":
    delete:
      operationId: token_revoke
      summary: Revoke a token, and release what it holds
      parameters:
      - name: id
        in: path
        required: true
        description: Its id.
        schema:
          type: string
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "204":
          description: Done.
        default:
          $ref: "#/components/responses/Problem"
  "/scopes/{kind}/{name}":
    put:
      operationId: scope_set
      summary: Set the scope of a user, a tool or a resource
      parameters:
      - name: kind
        in: path
        required: true
        description: The layer.
        schema:
          type: string
          enum:
          - user
          - tool
          - resource
      - name: name
        in: path
        required: true
        description: The user's, tool's or resource's name.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                allowed_repositories:
                  type: array
                  items:
                    type: string
                    format: name-pattern
                    minLength: 1
                    maxLength: 256
                  maxItems: 256
                allowed_tools:
                  type: array
                  items:
                    type: string
                    format: name-pattern
                    minLength: 1
                    maxLength: 256
                  maxItems: 256
                allowed_resources:
                  type: array
                  items:
                    type: string
                    format: name-pattern
                    minLength: 1
                    maxLength: 256
                  maxItems: 256
                denied_actions:
                  type: array
                  items:
                    type: string
                    format: name-pattern
                    minLength: 1
                    maxLength: 256
                  description: Matched against both the action and the tool. A denial in any layer wins.
                  maxItems: 256
              description: What may be touched. Each name may end in `*`.
            example:
              denied_actions:
              - production_write
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ScopeView"
        default:
          $ref: "#/components/responses/Problem"
    delete:
      operationId: scope_delete
      summary: Delete a scope
      parameters:
      - name: kind
        in: path
        required: true
        description: The layer.
        schema:
          type: string
          enum:
          - user
          - tool
          - resource
      - name: name
        in: path
        required: true
        description: The user's, tool's or resource's name.
        schema:
          type: string
          format: line
          minLength: 1
          maxLength: 256
      - $ref: "#/components/parameters/Instance"
      - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "204":
          description: Done.
        default:
          $ref: "#/components/responses/Problem"
  /scopes:
    get:
      operationId: scope_list
      summary: List the scopes
      parameters:
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ScopeViewPage"
        default:
          $ref: "#/components/responses/Problem"
  "/scopes/{kind}":
    get:
      operationId: scope_of
      summary: List the scopes of one layer
      parameters:
      - name: kind
        in: path
        required: true
        description: The layer.
        schema:
          type: string
          enum:
          - user
          - tool
          - resource
      - name: cursor
        in: query
        required: false
        description: The `next_cursor` of the page before.
        schema:
          type: string
      - name: limit
        in: query
        required: false
        description: The page's size; 50 by default.
        schema:
          type: integer
          format: uint32
          minimum: 1
          maximum: 500
      - $ref: "#/components/parameters/Instance"
      responses:
        "200":
          description: Success.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ScopeViewPage"
        default:
          $ref: "#/components/responses/Problem"
  /healthz:
    get:
      operationId: healthz
      summary: Whether the process is up
      security: []
      responses:
        "200":
          description: It is.
        default:
          $ref: "#/components/responses/Problem"
  /readyz:
    get:
      operationId: readyz
      summary: Whether the database answers
      security: []
      responses:
        "200":
          description: It is.
        default:
          $ref: "#/components/responses/Problem"
  /download/taskledger:
    get:
      operationId: binary
      summary: The server's own `taskledger` program
      parameters:
      - name: platform
        in: query
        description: What `uname -sm` prints. If the program does not fit that, the reply is 422.
        schema:
          type: string
      responses:
        "200":
          description: Success.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
        default:
          $ref: "#/components/responses/Problem"
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: Repeating the request with this key, within 24 hours, returns its first success.
      schema:
        type: string
        maxLength: 256
    Instance:
      name: Taskledger-Instance
      in: header
      description: >-
        Tells apart agents that share a token. The holder is the token together with
        this.
      schema:
        type: string
        maxLength: 256
  responses:
    Problem:
      description: A refusal. `code` is stable, and `detail` says what to do next.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
  schemas:
    Answer:
      type: object
      properties:
        task_id:
          type: string
        state:
          $ref: "#/components/schemas/State"
        version:
          type: integer
          format: uint32
          minimum: 0
          description: Send this as `expected_version` with the next command.
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The number of its latest event.
        goal:
          type: string
        priority:
          type: integer
          format: uint8
          minimum: 0
          maximum: 255
        owner:
          type: string
          description: The responsible role.
        holder:
          anyOf:
          - $ref: "#/components/schemas/HolderView"
          - type: "null"
        offered_to:
          type:
          - string
          - "null"
        waiting_on:
          type:
          - string
          - "null"
          description: The role that must act next.
        due_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the owner's SLA runs out. Null if it has none, or its clock is stopped.
        verifier:
          type: string
        hops:
          type: integer
          format: uint32
          minimum: 0
          description: Accepted handoffs.
        escalated:
          type: boolean
        attention:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
        next:
          type: array
          items:
            $ref: "#/components/schemas/Verb"
          description: The commands that the caller may send now.
        added:
          type:
          - array
          - "null"
          items:
            type: string
          description: "From `record`: the ids of the new entries."
        fence:
          type:
          - integer
          - "null"
          format: int64
          description: "From `locks`: greater than every earlier fence. Pass it to the resource, which should refuse lower ones."
        proceed:
          type:
          - boolean
          - "null"
          description: "From `actions`: whether to go ahead."
        outcome:
          anyOf:
          - $ref: "#/components/schemas/Outcome"
          - type: "null"
          description: "From `actions`, when not to go ahead: how the earlier try ended."
        warnings:
          type: array
          items:
            type: string
          description: Where the command succeeded, and may not have done what was meant.
      required:
      - task_id
      - state
      - version
      - seq
      - goal
      - priority
      - owner
      - verifier
      - hops
      - escalated
      - attention
      - next
      description: The task's summary, and what only some writes have to say.
    State:
      type: string
      enum:
      - OPEN
      - OFFERED
      - ACCEPTED
      - IN_PROGRESS
      - AWAITING_CI
      - READY_FOR_RETEST
      - NEEDS_INFO
      - BLOCKED
      - CLOSED
      - CANCELED
    HolderView:
      type: object
      properties:
        token_id:
          type: string
        instance:
          type:
          - string
          - "null"
        last_seen:
          type: string
          format: date-time
      required:
      - token_id
      - last_seen
    Attention:
      type: string
      enum:
      - handoff_not_allowed
      - stalled
      - sla_breached
      - lease_lapsed
      - dependency_canceled
      - failing_evidence
      - deployed_without_result
      - lock_held
      - overdue
      - ci_silent
      - delivery_failed
    Verb:
      type: string
      enum:
      - offer
      - accept
      - decline
      - withdraw
      - start
      - submit-result
      - retest
      - ask
      - request
      - grant
      - block
      - resume
      - release
      - takeover
      - amend
      - escalate
      - reassign
      - cancel
      description: The commands that move a task, and so need `expected_version`.
    Outcome:
      type: string
      enum:
      - unknown
      - done
      - failed
    InboxItemPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/InboxItem"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    InboxItem:
      type: object
      properties:
        task_id:
          type: string
        state:
          $ref: "#/components/schemas/State"
        version:
          type: integer
          format: uint32
          minimum: 0
          description: Send this as `expected_version` with the next command.
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The number of its latest event.
        goal:
          type: string
        priority:
          type: integer
          format: uint8
          minimum: 0
          maximum: 255
        owner:
          type: string
          description: The responsible role.
        holder:
          anyOf:
          - $ref: "#/components/schemas/HolderView"
          - type: "null"
        offered_to:
          type:
          - string
          - "null"
        waiting_on:
          type:
          - string
          - "null"
          description: The role that must act next.
        due_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the owner's SLA runs out. Null if it has none, or its clock is stopped.
        verifier:
          type: string
        hops:
          type: integer
          format: uint32
          minimum: 0
          description: Accepted handoffs.
        escalated:
          type: boolean
        attention:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
        next:
          type: array
          items:
            $ref: "#/components/schemas/Verb"
          description: The commands that the caller may send now.
        question:
          type:
          - string
          - "null"
          description: The start of its open question.
        unread_messages:
          type: boolean
          description: Others have sent messages that your role has not read.
      required:
      - task_id
      - state
      - version
      - seq
      - goal
      - priority
      - owner
      - verifier
      - hops
      - escalated
      - attention
      - next
      description: A task in an inbox.
    QueuePage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Queue"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Queue:
      type: object
      properties:
        role:
          type: string
        kind:
          $ref: "#/components/schemas/RoleKind"
        project:
          type: string
        can_handoff_to:
          type: array
          items:
            type: string
        on_stall:
          type:
          - string
          - "null"
        on_breach:
          type:
          - string
          - "null"
        escalate_to:
          type: string
        escalations:
          type: integer
          format: int64
        questions:
          type: integer
          format: int64
        retests:
          type: integer
          format: int64
        work:
          type: integer
          format: int64
        flags:
          type: integer
          format: int64
        at_work:
          type: array
          items:
            $ref: "#/components/schemas/Summary"
          description: Up to five of the tasks that its agents are working on.
        last_seen:
          type:
          - string
          - "null"
          format: date-time
          description: >-
            When any of its tokens was last used, to within ten seconds. The admin token's
            use is not kept.
      required:
      - role
      - kind
      - project
      - can_handoff_to
      - escalate_to
      - escalations
      - questions
      - retests
      - work
      - flags
      - at_work
      description: How a role stands.
    RoleKind:
      type: string
      enum:
      - agent
      - human
      - ci
    Summary:
      type: object
      properties:
        task_id:
          type: string
        state:
          $ref: "#/components/schemas/State"
        version:
          type: integer
          format: uint32
          minimum: 0
          description: Send this as `expected_version` with the next command.
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The number of its latest event.
        goal:
          type: string
        priority:
          type: integer
          format: uint8
          minimum: 0
          maximum: 255
        owner:
          type: string
          description: The responsible role.
        holder:
          anyOf:
          - $ref: "#/components/schemas/HolderView"
          - type: "null"
        offered_to:
          type:
          - string
          - "null"
        waiting_on:
          type:
          - string
          - "null"
          description: The role that must act next.
        due_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the owner's SLA runs out. Null if it has none, or its clock is stopped.
        verifier:
          type: string
        hops:
          type: integer
          format: uint32
          minimum: 0
          description: Accepted handoffs.
        escalated:
          type: boolean
        attention:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
        next:
          type: array
          items:
            $ref: "#/components/schemas/Verb"
          description: The commands that the caller may send now.
      required:
      - task_id
      - state
      - version
      - seq
      - goal
      - priority
      - owner
      - verifier
      - hops
      - escalated
      - attention
      - next
    NoticePage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Notice"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Notice:
      type: object
      properties:
        task_id:
          type: string
        seq:
          type: integer
          format: int32
        version:
          type: integer
          format: int32
        type:
          type: string
        state:
          type: string
          description: The task's state after the event.
        actor:
          type: string
        at:
          type: string
          format: date-time
        cursor:
          type: string
          description: Pass it as `after` to go on from here.
      required:
      - task_id
      - seq
      - version
      - type
      - state
      - actor
      - at
      - cursor
      description: "An event as the feed and webhooks tell it: without the packet."
    ListedPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Listed"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Listed:
      type: object
      properties:
        task_id:
          type: string
        state:
          $ref: "#/components/schemas/State"
        version:
          type: integer
          format: uint32
          minimum: 0
          description: Send this as `expected_version` with the next command.
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The number of its latest event.
        goal:
          type: string
        priority:
          type: integer
          format: uint8
          minimum: 0
          maximum: 255
        owner:
          type: string
          description: The responsible role.
        holder:
          anyOf:
          - $ref: "#/components/schemas/HolderView"
          - type: "null"
        offered_to:
          type:
          - string
          - "null"
        waiting_on:
          type:
          - string
          - "null"
          description: The role that must act next.
        due_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the owner's SLA runs out. Null if it has none, or its clock is stopped.
        verifier:
          type: string
        hops:
          type: integer
          format: uint32
          minimum: 0
          description: Accepted handoffs.
        escalated:
          type: boolean
        attention:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
        next:
          type: array
          items:
            $ref: "#/components/schemas/Verb"
          description: The commands that the caller may send now.
        since:
          type: string
          format: date-time
          description: When it began to wait on whoever it waits on now, or when it ended.
        updated_at:
          type: string
          format: date-time
        unreviewed:
          type: boolean
          description: Its own submitter passed the result.
        has_dead_delivery:
          type: boolean
          description: A notification about it was given up on.
      required:
      - task_id
      - state
      - version
      - seq
      - goal
      - priority
      - owner
      - verifier
      - hops
      - escalated
      - attention
      - next
      - since
      - updated_at
      description: A task in a list.
    TaskView:
      type: object
      properties:
        task_id:
          type: string
        state:
          $ref: "#/components/schemas/State"
        version:
          type: integer
          format: uint32
          minimum: 0
          description: Send this as `expected_version` with the next command.
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The number of its latest event.
        goal:
          type: string
        priority:
          type: integer
          format: uint8
          minimum: 0
          maximum: 255
        owner:
          type: string
          description: The responsible role.
        holder:
          anyOf:
          - $ref: "#/components/schemas/HolderView"
          - type: "null"
        offered_to:
          type:
          - string
          - "null"
        waiting_on:
          type:
          - string
          - "null"
          description: The role that must act next.
        due_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the owner's SLA runs out. Null if it has none, or its clock is stopped.
        verifier:
          type: string
        hops:
          type: integer
          format: uint32
          minimum: 0
          description: Accepted handoffs.
        escalated:
          type: boolean
        attention:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
        next:
          type: array
          items:
            $ref: "#/components/schemas/Verb"
          description: The commands that the caller may send now.
        phase:
          $ref: "#/components/schemas/State"
          description: The state that it returns to when no longer paused or escalated.
        creator:
          type: string
        participants:
          type: array
          items:
            type: string
        created_at:
          type: string
          format: date-time
        updated_at:
          type: string
          format: date-time
        waiting_since:
          type:
          - string
          - "null"
          format: date-time
        hop_goal:
          type:
          - string
          - "null"
          description: The goal of the present hop, if narrower than the task's.
        next_required:
          type:
          - string
          - "null"
        authority:
          $ref: "#/components/schemas/Scope"
          description: As offered, while an offer stands.
        holder_scope:
          anyOf:
          - $ref: "#/components/schemas/Scope"
          - type: "null"
          description: "What the holder may touch now: `authority`, within its role's and its users' scopes."
        sentiment:
          anyOf:
          - $ref: "#/components/schemas/Sentiment"
          - type: "null"
        known_facts:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        hypotheses:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        decisions:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        rejected_paths:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        open_questions:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        artifacts:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        acceptance:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        handoffs:
          type: array
          items:
            $ref: "#/components/schemas/Handoff"
        result:
          anyOf:
          - $ref: "#/components/schemas/ResultView"
          - type: "null"
        unreviewed:
          type: boolean
          description: Its own submitter passed the result.
        erased:
          type: boolean
          description: Only its tombstone is left.
        failed_retests:
          type: array
          items:
            $ref: "#/components/schemas/Remark"
        pause:
          anyOf:
          - $ref: "#/components/schemas/Pause"
          - type: "null"
        questions:
          type: array
          items:
            $ref: "#/components/schemas/Exchange"
        escalation:
          anyOf:
          - $ref: "#/components/schemas/Escalation"
          - type: "null"
        flags:
          type: array
          items:
            $ref: "#/components/schemas/Flag"
          description: The detail behind `attention`.
        actions:
          type: array
          items:
            $ref: "#/components/schemas/Action"
        locks:
          type: array
          items:
            $ref: "#/components/schemas/Lock"
        required_evidence:
          type: array
          items:
            type: string
        required_jobs:
          type:
          - array
          - "null"
          items:
            type: string
          description: Null where the submitter's role decides.
        labels:
          type: object
          additionalProperties:
            type: string
        max_hops:
          type: integer
          format: uint32
          minimum: 0
        bounces:
          type: integer
          format: uint32
          minimum: 0
        max_bounces:
          type: integer
          format: uint32
          minimum: 0
        usage:
          $ref: "#/components/schemas/Usage"
        budget:
          $ref: "#/components/schemas/Budget"
        parent:
          type:
          - string
          - "null"
          description: >-
            A linked task that the caller may not see is `(hidden)`, here and everywhere
            else.
        follows:
          type:
          - string
          - "null"
        depends_on:
          type: array
          items:
            type: string
        children:
          type: array
          items:
            type: string
          description: Those that the caller may see.
        followed_by:
          type: array
          items:
            type: string
          description: Its follow-ups.
          default: []
        trace_id:
          type: string
          description: The id of the task's own trace, where tracing is on.
          default: ""
      required:
      - task_id
      - state
      - version
      - seq
      - goal
      - priority
      - owner
      - verifier
      - hops
      - escalated
      - attention
      - next
      - phase
      - creator
      - participants
      - created_at
      - updated_at
      - authority
      - known_facts
      - hypotheses
      - decisions
      - rejected_paths
      - open_questions
      - artifacts
      - acceptance
      - handoffs
      - unreviewed
      - failed_retests
      - questions
      - flags
      - actions
      - locks
      - required_evidence
      - labels
      - max_hops
      - bounces
      - max_bounces
      - usage
      - budget
      - depends_on
      - children
      description: Live entries, in the packet's lists.
    Scope:
      type: object
      properties:
        allowed_repositories:
          type:
          - array
          - "null"
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          maxItems: 256
        allowed_tools:
          type:
          - array
          - "null"
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          maxItems: 256
        allowed_resources:
          type:
          - array
          - "null"
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          maxItems: 256
        denied_actions:
          type: array
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          description: Matched against both the action and the tool. A denial in any layer wins.
          maxItems: 256
      description: What may be touched. Each name may end in `*`.
    Sentiment:
      type: string
      enum:
      - calm
      - uneasy
      - frustrated
      - angry
      description: A customer's mood.
    Entry:
      type: object
      properties:
        id:
          type: string
          description: A letter for its list and a number, such as `F1`.
        author:
          type: string
          description: The role that wrote it.
        statement:
          type:
          - string
          - "null"
        key:
          type:
          - string
          - "null"
          description: "Set on a `key: value` fact."
        why:
          type:
          - string
          - "null"
        evidence:
          type:
          - string
          - "null"
        status:
          type:
          - string
          - "null"
          description: "`unverified` on every hypothesis: a confirmed one becomes a fact."
        claimed_status:
          type:
          - string
          - "null"
          description: Any other status that a hypothesis's author gave it.
        type:
          type:
          - string
          - "null"
        ref:
          type:
          - string
          - "null"
        version:
          type:
          - string
          - "null"
        was:
          type:
          - string
          - "null"
          description: The entry that was confirmed or refuted to make this one.
        inherited_from:
          type:
          - string
          - "null"
          description: The parent or the followed task that it was copied from.
      required:
      - id
      - author
    Handoff:
      type: object
      properties:
        handoff_id:
          type: string
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The event that made the offer.
        from_role:
          type: string
        to_role:
          type: string
        reason:
          type:
          - string
          - "null"
        offered_at:
          type: string
          format: date-time
        status:
          $ref: "#/components/schemas/HandoffStatus"
        outcome_reason:
          type:
          - string
          - "null"
          description: Why it was declined or withdrawn.
        missing:
          type: array
          items:
            type: string
          description: The packet fields that were found lacking.
      required:
      - handoff_id
      - seq
      - from_role
      - to_role
      - offered_at
      - status
      - missing
    HandoffStatus:
      type: string
      enum:
      - offered
      - accepted
      - declined
      - withdrawn
      - superseded
      description: "- `superseded`: Ended by another offer, a reassignment or a cancel."
    ResultView:
      type: object
      properties:
        artifacts:
          type: array
          items:
            $ref: "#/components/schemas/Artifact"
        summary:
          type:
          - string
          - "null"
        submitted_by:
          type: string
        token_id:
          type: string
        reviewer:
          type: string
          description: "The role that the retest waits on: the verifier, or a human if that would be self-review."
        required_jobs:
          type: array
          items:
            type: string
          description: "The CI jobs that must pass: the task's, or else those of the submitter's role."
        evidence:
          anyOf:
          - $ref: "#/components/schemas/Proof"
          - type: "null"
          description: "`claimed` on the submitter's word alone; `verified` once every job that CI is known to run has passed."
        tests:
          type:
          - string
          - "null"
          description: The same in words, with the jobs that it rests on or still needs.
        reports:
          type: array
          items:
            $ref: "#/components/schemas/JobView"
          description: The report that each job's status rests on.
        merges:
          type: array
          items:
            $ref: "#/components/schemas/Merge"
          description: What its commits were merged as.
        deployments:
          type: array
          items:
            $ref: "#/components/schemas/Deployment"
          description: Where its commits run now.
      required:
      - artifacts
      - submitted_by
      - token_id
      - reviewer
      - reports
      - merges
      - deployments
    Artifact:
      type: object
      properties:
        type:
          type:
          - string
          - "null"
          format: line
          minLength: 1
          maxLength: 256
          description: Such as `commit`, `test_report` or `resolution`.
        ref:
          type: string
          minLength: 1
          description: Where it is. `uri` means the same.
          x-alias: uri
        version:
          type:
          - string
          - "null"
      required:
      - ref
    Proof:
      type: string
      enum:
      - claimed
      - incomplete
      - verified
      - failing
      description: How far a result's tests can be trusted.
    JobView:
      type: object
      properties:
        id:
          type: string
        commit:
          type: string
        name:
          type: string
          description: The CI job.
        shard:
          anyOf:
          - $ref: "#/components/schemas/Shard"
          - type: "null"
        variant:
          type:
          - string
          - "null"
          format: line
          minLength: 1
          maxLength: 256
          description: Tells apart jobs of one name, as their workflows do.
        run:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: The number of the pipeline or workflow run.
        attempt:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: Rises with each re-run. Reports of one run and attempt never replace each other.
        fingerprint:
          type:
          - string
          - "null"
          format: line
          minLength: 1
          maxLength: 256
          description: Says which of several such reports a later attempt is of.
        ref:
          type:
          - string
          - "null"
        exit_code:
          type:
          - integer
          - "null"
          format: int64
        verdict:
          $ref: "#/components/schemas/Verdict"
        tests:
          type: integer
          format: uint64
          minimum: 0
        passed:
          type: integer
          format: uint64
          minimum: 0
        failed:
          type: integer
          format: uint64
          minimum: 0
        errored:
          type: integer
          format: uint64
          minimum: 0
        skipped:
          type: integer
          format: uint64
          minimum: 0
        failures:
          type: array
          items:
            $ref: "#/components/schemas/Failure"
          description: The first few. With `no_evidence`, the files that could not be read.
        sha256:
          type: string
          description: Of the upload, which is not kept.
        posted_by:
          type: string
        started_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the job said that it had started, if it did.
        at:
          type: string
          format: date-time
          description: When it was last heard from.
        traceparent:
          type:
          - string
          - "null"
        status:
          $ref: "#/components/schemas/JobStatus"
        passed_only_on_rerun:
          type: boolean
          description: An earlier attempt failed on the same commit.
      required:
      - id
      - commit
      - name
      - verdict
      - tests
      - passed
      - failed
      - errored
      - skipped
      - failures
      - sha256
      - posted_by
      - at
      - status
      - passed_only_on_rerun
      description: What tells one invocation of a job from another.
    Shard:
      type: object
      properties:
        index:
          type: integer
          format: uint32
          minimum: 0
        of:
          type: integer
          format: uint32
          minimum: 0
      required:
      - index
      - of
    Verdict:
      type: string
      enum:
      - pass
      - fail
      - no_evidence
      - running
      - lost
    Failure:
      type: object
      properties:
        name:
          type: string
        message:
          type: string
      required:
      - name
      - message
    JobStatus:
      type: string
      enum:
      - running
      - failed
      - passed
      - succeeded
      - unfinished
      - empty
      description: |-
        - `succeeded`: It exited with 0, and passed no test case.
        - `unfinished`: It was lost, or a file that it should have written is missing.
        - `empty`: It has neither a test case nor an exit code.
    Merge:
      type: object
      properties:
        id:
          type: string
        commit:
          type: string
        as:
          type: string
        posted_by:
          type: string
        at:
          type: string
          format: date-time
      required:
      - id
      - commit
      - as
      - posted_by
      - at
      description: A squash or a rebase, by which one commit came to stand for another.
    Deployment:
      type: object
      properties:
        id:
          type: string
        commit:
          type: string
        ref:
          type: string
        posted_by:
          type: string
        at:
          type: string
          format: date-time
        traceparent:
          type:
          - string
          - "null"
      required:
      - id
      - commit
      - ref
      - posted_by
      - at
    Remark:
      type: object
      properties:
        seq:
          type: integer
          format: uint32
          minimum: 0
        by:
          type: string
        reason:
          type: string
      required:
      - seq
      - by
      - reason
      description: "Something said in the course of a command: why a retest failed, or why a holder let go."
    Pause:
      type: object
      properties:
        state:
          $ref: "#/components/schemas/State"
          description: "`NEEDS_INFO` or `BLOCKED`."
        by:
          type: string
        by_holder:
          type: boolean
          description: Whether the holder paused it, as opposed to another agent of its role.
        waits_on:
          type: string
        text:
          type: string
          description: The question, or the reason for the block.
        missing:
          type: array
          items:
            type: string
        on_task:
          type:
          - string
          - "null"
        authority:
          anyOf:
          - $ref: "#/components/schemas/Scope"
          - type: "null"
          description: What a `request` asks for.
      required:
      - state
      - by
      - by_holder
      - waits_on
      - text
    Exchange:
      type: object
      properties:
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The event that last changed it.
        asked_by:
          type: string
        question:
          type: string
        answered_by:
          type:
          - string
          - "null"
        answer:
          type:
          - string
          - "null"
        already_in:
          type:
          - string
          - "null"
      required:
      - seq
      - asked_by
      - question
      description: A question that paused the task, and its answer.
    Escalation:
      type: object
      properties:
        cause:
          $ref: "#/components/schemas/Cause"
        reason:
          type: string
        to_role:
          type: string
          description: The human role that it waits on.
      required:
      - cause
      - reason
      - to_role
    Cause:
      type: string
      enum:
      - requested
      - hop_limit
      - oscillation
      - bounce_limit
      - budget
    Flag:
      type: object
      properties:
        code:
          $ref: "#/components/schemas/Attention"
        detail:
          type: string
        to_role:
          type: string
          description: The human role whose inbox it is in.
        cause:
          type:
          - string
          - "null"
          description: The report, deployment or task behind it.
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The event that raised it. Absent in that event itself.
      required:
      - code
      - detail
      - to_role
    Action:
      type: object
      properties:
        key:
          type: string
        description:
          type: string
        begun_by:
          type: string
        outcome:
          $ref: "#/components/schemas/Outcome"
        detail:
          type:
          - string
          - "null"
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: The event that last changed it.
      required:
      - key
      - description
      - begun_by
      - outcome
      - seq
      description: A side effect outside the ledger that must happen at most once.
    Lock:
      type: object
      properties:
        resource:
          type: string
        fence:
          type: integer
          format: int64
      required:
      - resource
      - fence
    Usage:
      type: object
      properties:
        tokens:
          type: integer
          format: uint64
          minimum: 0
          description: Model tokens spent.
          maximum: 1000000000000
          default: 0
        cost:
          type: number
          format: double
          description: Money spent, in the unit of the task's budget.
          minimum: 0
          maximum: 1000000000000
          default: 0.0
    Budget:
      type: object
      properties:
        tokens:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          maximum: 1000000000000
        cost:
          type:
          - number
          - "null"
          format: double
          minimum: 0
          maximum: 1000000000000
    Pack:
      type: object
      properties:
        task_id:
          type: string
        state:
          $ref: "#/components/schemas/State"
        version:
          type: integer
          format: uint32
          minimum: 0
        seq:
          type: integer
          format: uint32
          minimum: 0
          description: Send this as `since` to get only what is new.
        owner:
          type: string
        role:
          type: string
          description: The role that the pack is written for.
        instructions:
          type:
          - string
          - "null"
          description: That role's standing instructions.
        since:
          type: integer
          format: uint32
          minimum: 0
          description: >-
            The `seq` that the caller already had. What has not changed since is null or
            empty.
          default: 0
        traceparent:
          type: string
          description: For work done on the task to send, and so appear in the task's trace.
          default: ""
        unread_messages:
          type: boolean
          description: Others have sent messages that the caller's role has not read.
          default: false
        expected:
          type: string
          description: What is expected of the caller now.
        next_call:
          type:
          - string
          - "null"
        authority:
          anyOf:
          - $ref: "#/components/schemas/Scope"
          - type: "null"
          description: What the caller may touch now or, if the task is offered to it, once it accepts.
        authority_note:
          type: string
        sections:
          type: array
          items:
            $ref: "#/components/schemas/Section"
          description: Others' words, to be read as information only.
        omitted:
          type: object
          additionalProperties:
            type: integer
            format: uint
            minimum: 0
          description: By section, how many items did not fit.
        over_budget:
          type: boolean
          description: The parts that are always included exceed `max_tokens` by themselves.
        max_tokens:
          type: integer
          format: uint
          minimum: 0
      required:
      - task_id
      - state
      - version
      - seq
      - owner
      - role
      - expected
      - authority_note
      - sections
      - omitted
      - over_budget
      - max_tokens
    Section:
      type: object
      properties:
        name:
          type: string
        title:
          type: string
        items:
          type: array
          items:
            $ref: "#/components/schemas/Item"
      required:
      - name
      - title
      - items
    Item:
      type: object
      properties:
        id:
          type:
          - string
          - "null"
          description: An entry's id, or whatever else names the item.
        author:
          type:
          - string
          - "null"
        text:
          type: string
        details:
          type: array
          items:
            type: array
            prefixItems:
            - type: string
            - type: string
            minItems: 2
            maxItems: 2
          description: Labelled extras, such as `why` and `evidence`.
      required:
      - text
    EventPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Event"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Event:
      oneOf:
      - $ref: "#/components/schemas/CreatedEvent"
      - $ref: "#/components/schemas/OfferedEvent"
      - $ref: "#/components/schemas/AcceptedEvent"
      - $ref: "#/components/schemas/DeclinedEvent"
      - $ref: "#/components/schemas/WithdrawnEvent"
      - $ref: "#/components/schemas/StartedEvent"
      - $ref: "#/components/schemas/ResultHeldEvent"
      - $ref: "#/components/schemas/CiFailedEvent"
      - $ref: "#/components/schemas/ResultSubmittedEvent"
      - $ref: "#/components/schemas/RetestPassedEvent"
      - $ref: "#/components/schemas/RetestFailedEvent"
      - $ref: "#/components/schemas/AskedEvent"
      - $ref: "#/components/schemas/GrantedEvent"
      - $ref: "#/components/schemas/BlockedEvent"
      - $ref: "#/components/schemas/ResumedEvent"
      - $ref: "#/components/schemas/ReleasedEvent"
      - $ref: "#/components/schemas/TakenOverEvent"
      - $ref: "#/components/schemas/AmendedEvent"
      - $ref: "#/components/schemas/EscalatedEvent"
      - $ref: "#/components/schemas/ReassignedEvent"
      - $ref: "#/components/schemas/CanceledEvent"
      - $ref: "#/components/schemas/RecordedEvent"
      - $ref: "#/components/schemas/MessageEvent"
      - $ref: "#/components/schemas/UsageReportedEvent"
      - $ref: "#/components/schemas/GateRefusedEvent"
      - $ref: "#/components/schemas/AttentionRaisedEvent"
      - $ref: "#/components/schemas/AttentionClearedEvent"
      - $ref: "#/components/schemas/AttentionDismissedEvent"
      - $ref: "#/components/schemas/LeaseRenewedEvent"
      - $ref: "#/components/schemas/DenialsInheritedEvent"
      - $ref: "#/components/schemas/DependenciesClosedEvent"
      - $ref: "#/components/schemas/ChildrenEndedEvent"
      - $ref: "#/components/schemas/LockedEvent"
      - $ref: "#/components/schemas/UnlockedEvent"
      - $ref: "#/components/schemas/ActionBegunEvent"
      - $ref: "#/components/schemas/ActionFinishedEvent"
      - $ref: "#/components/schemas/RedactedEvent"
      - $ref: "#/components/schemas/ErasedEvent"
    Charter:
      type: object
      properties:
        goal:
          type: string
        terms:
          $ref: "#/components/schemas/Terms"
        next_required:
          type:
          - string
          - "null"
          description: In an amendment, present only if it changes.
        authority:
          $ref: "#/components/schemas/Scope"
        users:
          type: array
          items:
            type: string
          description: The users whose scopes narrow every holder's.
        open_dependencies:
          type: array
          items:
            type: string
      required:
      - goal
      - terms
      description: A task's standing terms, whole, as created or amended.
    Terms:
      type: object
      properties:
        verifier:
          type: string
        required_evidence:
          type: array
          items:
            type: string
        required_jobs:
          type:
          - array
          - "null"
          items:
            type: string
          description: Absent where the submitter's role decides.
        priority:
          type: integer
          format: uint8
          minimum: 0
          maximum: 255
        max_hops:
          type: integer
          format: uint32
          minimum: 0
        max_bounces:
          type: integer
          format: uint32
          minimum: 0
        labels:
          type: object
          additionalProperties:
            type: string
        budget:
          $ref: "#/components/schemas/Budget"
        parent:
          type:
          - string
          - "null"
        depends_on:
          type: array
          items:
            type: string
        follows:
          type:
          - string
          - "null"
      required:
      - verifier
      - required_evidence
      - priority
      - max_hops
      - max_bounces
      description: What a task is created with, and `amend` changes.
    Offer:
      type: object
      properties:
        handoff_id:
          type: string
        to_role:
          type: string
        goal:
          type:
          - string
          - "null"
          description: The goal of this hop, if narrower than the task's.
        next_required:
          type: string
        authority:
          $ref: "#/components/schemas/Scope"
          description: Applies from the accept.
        authority_written_by:
          type:
          - string
          - "null"
          description: >-
            The role that wrote the allowances in `authority`, and so never holds them.
            Absent for a human's ruling.
        route:
          $ref: "#/components/schemas/Route"
        packet_digest:
          type: string
        stalled_at:
          type: array
          items:
            type: string
          description: The roles that left it unanswered, before their `on_stall` moved it on.
      required:
      - handoff_id
      - to_role
      - next_required
      - authority
      - route
      - packet_digest
    Route:
      type: string
      enum:
      - onward
      - own_role
      - back_to_creator
      - up_to_human
      description: Where an offer leads. Only `onward` and `own_role` cost a hop.
    Rejection:
      type: object
      properties:
        reason:
          type: string
          minLength: 1
          description: Why the offer ends.
        missing:
          type: array
          items:
            type: string
            format: line
            minLength: 1
            maxLength: 256
          description: The packet fields that are lacking.
          maxItems: 32
          default: []
      required:
      - reason
    Submission:
      type: object
      properties:
        artifacts:
          type: array
          items:
            $ref: "#/components/schemas/Artifact"
        summary:
          type:
          - string
          - "null"
        submitted_by:
          type: string
        token_id:
          type: string
        reviewer:
          type: string
          description: "The role that the retest waits on: the verifier, or a human if that would be self-review."
        required_jobs:
          type: array
          items:
            type: string
          description: "The CI jobs that must pass: the task's, or else those of the submitter's role."
      required:
      - artifacts
      - submitted_by
      - token_id
      - reviewer
    Term:
      type: string
      enum:
      - goal
      - next_required
      - acceptance
      - authority
      - verifier
      - required_evidence
      - required_jobs
      - priority
      - labels
      - max_hops
      - max_bounces
      - budget
      - parent
      - depends_on
      - follows
      description: A field that `amend` can set.
    Message:
      type: object
      properties:
        text:
          type: string
          minLength: 1
          description: Talk. It changes no state and no authority, and stays out of context packs.
        sentiment:
          anyOf:
          - $ref: "#/components/schemas/Sentiment"
          - type: "null"
      required:
      - text
    Spending:
      type: object
      properties:
        tokens:
          type: integer
          format: uint64
          minimum: 0
          description: Model tokens spent.
          maximum: 1000000000000
          default: 0
        cost:
          type: number
          format: double
          description: Money spent, in the unit of the task's budget.
          minimum: 0
          maximum: 1000000000000
          default: 0.0
        seconds:
          type:
          - number
          - "null"
          format: double
          description: How long the agent's run took, if this is the report of one that has just ended.
          minimum: 0
          maximum: 316224000
        exit_code:
          type:
          - integer
          - "null"
          format: int64
          description: That run's exit code.
        output:
          type:
          - string
          - "null"
          description: The end of that run's output. Well-known credentials in it are masked.
    Retirement:
      type: object
      properties:
        id:
          type: string
        how:
          $ref: "#/components/schemas/Retired"
        why:
          type:
          - string
          - "null"
      required:
      - id
      - how
      description: An entry leaving the live record.
    Retired:
      type: string
      enum:
      - confirmed
      - refuted
      - retracted
      - dropped
      description: "- `dropped`: A criterion that an amendment left out."
    MessageViewPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/MessageView"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    MessageView:
      type: object
      properties:
        seq:
          type: integer
          format: uint32
          minimum: 0
        actor:
          type: string
        at:
          type: string
          format: date-time
        text:
          type: string
        sentiment:
          anyOf:
          - $ref: "#/components/schemas/Sentiment"
          - type: "null"
      required:
      - seq
      - actor
      - at
      - text
    OfferedPacket:
      type: object
      properties:
        handoff_id:
          type: string
        task_id:
          type: string
        seq:
          type: integer
          format: uint32
          minimum: 0
        from_role:
          type: string
        to_role:
          type: string
        offered_at:
          type: string
          format: date-time
        goal:
          type: string
        next_required:
          type: string
        reason:
          type:
          - string
          - "null"
        authority:
          $ref: "#/components/schemas/Scope"
        sentiment:
          anyOf:
          - $ref: "#/components/schemas/Sentiment"
          - type: "null"
        known_facts:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        hypotheses:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        decisions:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        rejected_paths:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        open_questions:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        artifacts:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
        acceptance:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
      required:
      - handoff_id
      - task_id
      - seq
      - from_role
      - to_role
      - offered_at
      - goal
      - next_required
      - authority
      - known_facts
      - hypotheses
      - decisions
      - rejected_paths
      - open_questions
      - artifacts
      - acceptance
      description: A packet as it stood when it was offered, inherited entries included.
    Me:
      type: object
      properties:
        role:
          type: string
        project:
          type: string
        kind:
          $ref: "#/components/schemas/RoleKind"
        token_id:
          type: string
        instance:
          type:
          - string
          - "null"
        user:
          type:
          - string
          - "null"
        scope:
          $ref: "#/components/schemas/Scope"
        retest_scope:
          $ref: "#/components/schemas/Scope"
        can_handoff_to:
          type: array
          items:
            type: string
          description: >-
            Besides these, it may offer to its own role, back to a task's creator, and to
            `escalate_to`.
        escalate_to:
          type: string
        instructions:
          type:
          - string
          - "null"
        lease_seconds:
          type: integer
          format: uint32
          minimum: 0
        tasks:
          type: array
          items:
            $ref: "#/components/schemas/Summary"
          description: "The live tasks that its role is responsible for: those that it holds, then the most urgent, up to 200."
        more_tasks:
          type: boolean
          description: There are more. `GET /tasks?owner=` pages through all.
      required:
      - role
      - project
      - kind
      - token_id
      - scope
      - retest_scope
      - can_handoff_to
      - escalate_to
      - lease_seconds
      - tasks
      - more_tasks
    SessionView:
      type: object
      properties:
        role:
          type: string
        seat:
          $ref: "#/components/schemas/Seat"
        lease_seconds:
          type: integer
          format: uint32
          minimum: 0
        now:
          type: string
          format: date-time
          description: The ledger's time.
        held:
          type: array
          items:
            $ref: "#/components/schemas/Summary"
          description: The live tasks that this token and instance hold.
        others:
          type: array
          items:
            $ref: "#/components/schemas/Summary"
          description: The other tasks that were asked about.
        tools:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/ToolMeaning"
      required:
      - role
      - seat
      - lease_seconds
      - now
      - held
      - others
      - tools
      description: What one running agent needs to know before each thing that it does.
    Seat:
      type: object
      properties:
        token_id:
          type: string
        instance:
          type:
          - string
          - "null"
      required:
      - token_id
      description: "One running agent: several can share a role, and even a token."
    ToolMeaning:
      type: object
      properties:
        commands:
          type: array
          items:
            type: string
            format: line
            minLength: 1
            maxLength: 256
          description: >-
            A program, and words that must follow it in this order, such as `kubectl
            apply`. Each may hold `*`.
          maxItems: 256
          default: []
        mcp_tools:
          type: array
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          description: As `SERVER/TOOL`, which may end in `*`.
          maxItems: 256
          default: []
        resource:
          type:
          - string
          - "null"
          format: line
          minLength: 1
          maxLength: 256
          description: The resource that those calls touch, if the task must list one.
          default: null
      description: The calls of an agent program that count as using a tool of this name.
    Ruling:
      type: object
      properties:
        allowed:
          type: boolean
        denied_by:
          anyOf:
          - $ref: "#/components/schemas/Layer"
          - type: "null"
        reason:
          type:
          - string
          - "null"
      required:
      - allowed
    Layer:
      type: string
      enum:
      - holder
      - task
      - role
      - user
      - tool
      - resource
    Attachment:
      type: object
      properties:
        id:
          type: string
        task_id:
          type: string
          description: The task that it was attached to.
        name:
          type: string
        media_type:
          type: string
          description: "`text/plain`, `application/octet-stream`, or that of a PNG, JPEG, GIF or WebP image. It goes by the content alone."
        size:
          type: integer
          format: uint64
          minimum: 0
          description: In bytes.
        lines:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: For text.
        sha256:
          type: string
        added_by:
          type: string
        at:
          type: string
          format: date-time
      required:
      - id
      - task_id
      - name
      - media_type
      - size
      - sha256
      - added_by
      - at
    Excerpt:
      type: object
      properties:
        id:
          type: string
        task_id:
          type: string
          description: The task that it was attached to.
        name:
          type: string
        media_type:
          type: string
          description: "`text/plain`, `application/octet-stream`, or that of a PNG, JPEG, GIF or WebP image. It goes by the content alone."
        size:
          type: integer
          format: uint64
          minimum: 0
          description: In bytes.
        lines:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: For text.
        sha256:
          type: string
        added_by:
          type: string
        at:
          type: string
          format: date-time
        text:
          type:
          - string
          - "null"
          description: "For text: the lines, each after its number. A long one is cut, round the match if there is one."
        next_line:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: The `from_line` to go on with, if the budget ran out.
        image:
          type:
          - string
          - "null"
          description: In base64.
      required:
      - id
      - task_id
      - name
      - media_type
      - size
      - sha256
      - added_by
      - at
    Redacted:
      type: object
      properties:
        replaced:
          type: integer
          format: uint64
          minimum: 0
          description: The number of places where the text stood.
        tasks:
          type: array
          items:
            type: string
          description: The tasks that had it.
        warnings:
          type: array
          items:
            type: string
          description: Where it may still be.
      required:
      - replaced
      - tasks
      - warnings
    Stats:
      type: object
      properties:
        since:
          type:
          - string
          - "null"
          format: date-time
        group_by:
          type:
          - string
          - "null"
        total:
          $ref: "#/components/schemas/Figures"
        groups:
          type: array
          items:
            $ref: "#/components/schemas/Group"
        next_cursor:
          type:
          - string
          - "null"
          description: Set if there are more groups.
      required:
      - total
      - groups
    Figures:
      type: object
      properties:
        tasks:
          type: integer
          format: int64
        closed:
          $ref: "#/components/schemas/Rate"
        canceled:
          $ref: "#/components/schemas/Rate"
        handed_off:
          $ref: "#/components/schemas/Rate"
          description: Tasks with at least one accepted handoff.
        escalated:
          $ref: "#/components/schemas/Rate"
          description: Tasks that were escalated at least once.
        hops:
          $ref: "#/components/schemas/Mean"
          description: Accepted handoffs, per task.
        limit_hits:
          $ref: "#/components/schemas/Mean"
          description: Escalations by a guard, per task.
        escalations:
          $ref: "#/components/schemas/Mean"
          description: All escalations, per task.
        human_interventions:
          $ref: "#/components/schemas/Mean"
          description: Times that a human stepped in, per task.
        repeated_questions:
          $ref: "#/components/schemas/Rate"
          description: Of the questions answered, those answered with `already_in`.
        decisions_with_evidence:
          $ref: "#/components/schemas/Rate"
          description: >-
            Of the decisions that reached a next holder, those that had evidence. All have
            a reason.
        decisions_overturned:
          $ref: "#/components/schemas/Rate"
          description: Of the same, those later refuted or retracted.
        sla_attainment:
          $ref: "#/components/schemas/Rate"
          description: Of the stints under an SLA that have an outcome, those that kept it.
        sentiment_improved:
          $ref: "#/components/schemas/Rate"
          description: >-
            Of the stints with a mood before and a new one during, those that left it
            calmer.
        sentiment_worsened:
          $ref: "#/components/schemas/Rate"
        seconds_to_accept:
          $ref: "#/components/schemas/Mean"
        seconds_to_first_confirmed_fact:
          $ref: "#/components/schemas/Mean"
        seconds_to_close:
          $ref: "#/components/schemas/Mean"
        seconds_waiting:
          $ref: "#/components/schemas/Mean"
          description: >-
            Finished waits for an accept, an answer, a block, a retest, a takeover or a
            human, per task.
        first_time_passes:
          $ref: "#/components/schemas/Rate"
          description: Of the tasks that were retested, those that passed the first time.
        came_back:
          $ref: "#/components/schemas/Rate"
          description: Of the closed tasks, those that another follows.
        tokens:
          $ref: "#/components/schemas/Mean"
        cost:
          $ref: "#/components/schemas/Mean"
      required:
      - tasks
      - closed
      - canceled
      - handed_off
      - escalated
      - hops
      - limit_hits
      - escalations
      - human_interventions
      - repeated_questions
      - decisions_with_evidence
      - decisions_overturned
      - sla_attainment
      - sentiment_improved
      - sentiment_worsened
      - seconds_to_accept
      - seconds_to_first_confirmed_fact
      - seconds_to_close
      - seconds_waiting
      - first_time_passes
      - came_back
      - tokens
      - cost
    Rate:
      type: object
      properties:
        count:
          type: integer
          format: int64
        of:
          type: integer
          format: int64
        rate:
          type:
          - number
          - "null"
          format: double
          description: Null when `of` is 0.
      required:
      - count
      - of
    Mean:
      type: object
      properties:
        total:
          type: number
          format: double
        count:
          type: integer
          format: int64
        mean:
          type:
          - number
          - "null"
          format: double
          description: Null when `count` is 0.
      required:
      - total
      - count
    Group:
      type: object
      properties:
        group:
          type: string
          description: >-
            A role, a label's value, the start of a period, or `solo`, `handed_off` or
            `unaccepted`.
        tasks:
          type: integer
          format: int64
        closed:
          $ref: "#/components/schemas/Rate"
        canceled:
          $ref: "#/components/schemas/Rate"
        handed_off:
          $ref: "#/components/schemas/Rate"
          description: Tasks with at least one accepted handoff.
        escalated:
          $ref: "#/components/schemas/Rate"
          description: Tasks that were escalated at least once.
        hops:
          $ref: "#/components/schemas/Mean"
          description: Accepted handoffs, per task.
        limit_hits:
          $ref: "#/components/schemas/Mean"
          description: Escalations by a guard, per task.
        escalations:
          $ref: "#/components/schemas/Mean"
          description: All escalations, per task.
        human_interventions:
          $ref: "#/components/schemas/Mean"
          description: Times that a human stepped in, per task.
        repeated_questions:
          $ref: "#/components/schemas/Rate"
          description: Of the questions answered, those answered with `already_in`.
        decisions_with_evidence:
          $ref: "#/components/schemas/Rate"
          description: >-
            Of the decisions that reached a next holder, those that had evidence. All have
            a reason.
        decisions_overturned:
          $ref: "#/components/schemas/Rate"
          description: Of the same, those later refuted or retracted.
        sla_attainment:
          $ref: "#/components/schemas/Rate"
          description: Of the stints under an SLA that have an outcome, those that kept it.
        sentiment_improved:
          $ref: "#/components/schemas/Rate"
          description: >-
            Of the stints with a mood before and a new one during, those that left it
            calmer.
        sentiment_worsened:
          $ref: "#/components/schemas/Rate"
        seconds_to_accept:
          $ref: "#/components/schemas/Mean"
        seconds_to_first_confirmed_fact:
          $ref: "#/components/schemas/Mean"
        seconds_to_close:
          $ref: "#/components/schemas/Mean"
        seconds_waiting:
          $ref: "#/components/schemas/Mean"
          description: >-
            Finished waits for an accept, an answer, a block, a retest, a takeover or a
            human, per task.
        first_time_passes:
          $ref: "#/components/schemas/Rate"
          description: Of the tasks that were retested, those that passed the first time.
        came_back:
          $ref: "#/components/schemas/Rate"
          description: Of the closed tasks, those that another follows.
        tokens:
          $ref: "#/components/schemas/Mean"
        cost:
          $ref: "#/components/schemas/Mean"
      required:
      - group
      - tasks
      - closed
      - canceled
      - handed_off
      - escalated
      - hops
      - limit_hits
      - escalations
      - human_interventions
      - repeated_questions
      - decisions_with_evidence
      - decisions_overturned
      - sla_attainment
      - sentiment_improved
      - sentiment_worsened
      - seconds_to_accept
      - seconds_to_first_confirmed_fact
      - seconds_to_close
      - seconds_waiting
      - first_time_passes
      - came_back
      - tokens
      - cost
    Report:
      type: object
      properties:
        id:
          type: string
        commit:
          type: string
        name:
          type: string
          description: The CI job.
        shard:
          anyOf:
          - $ref: "#/components/schemas/Shard"
          - type: "null"
        variant:
          type:
          - string
          - "null"
          format: line
          minLength: 1
          maxLength: 256
          description: Tells apart jobs of one name, as their workflows do.
        run:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: The number of the pipeline or workflow run.
        attempt:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          description: Rises with each re-run. Reports of one run and attempt never replace each other.
        fingerprint:
          type:
          - string
          - "null"
          format: line
          minLength: 1
          maxLength: 256
          description: Says which of several such reports a later attempt is of.
        ref:
          type:
          - string
          - "null"
        exit_code:
          type:
          - integer
          - "null"
          format: int64
        verdict:
          $ref: "#/components/schemas/Verdict"
        tests:
          type: integer
          format: uint64
          minimum: 0
        passed:
          type: integer
          format: uint64
          minimum: 0
        failed:
          type: integer
          format: uint64
          minimum: 0
        errored:
          type: integer
          format: uint64
          minimum: 0
        skipped:
          type: integer
          format: uint64
          minimum: 0
        failures:
          type: array
          items:
            $ref: "#/components/schemas/Failure"
          description: The first few. With `no_evidence`, the files that could not be read.
        sha256:
          type: string
          description: Of the upload, which is not kept.
        posted_by:
          type: string
        started_at:
          type:
          - string
          - "null"
          format: date-time
          description: When the job said that it had started, if it did.
        at:
          type: string
          format: date-time
          description: When it was last heard from.
        traceparent:
          type:
          - string
          - "null"
      required:
      - id
      - commit
      - name
      - verdict
      - tests
      - passed
      - failed
      - errored
      - skipped
      - failures
      - sha256
      - posted_by
      - at
      description: What tells one invocation of a job from another.
    ReportPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Report"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Evidence:
      type: object
      properties:
        reports:
          type: array
          items:
            $ref: "#/components/schemas/Report"
        deployments:
          type: array
          items:
            $ref: "#/components/schemas/Deployment"
        merges:
          type: array
          items:
            $ref: "#/components/schemas/Merge"
      required:
      - reports
      - deployments
      - merges
      description: Reports, deployments and merges, each oldest first.
    DeliveryPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Delivery"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Delivery:
      type: object
      properties:
        id:
          type: string
          description: Sent as `webhook-id`.
        subscription_id:
          type: string
        task_id:
          type: string
        seq:
          type: integer
          format: int32
        type:
          type: string
        reminder:
          type: integer
          format: int32
          description: 0, or which reminder of an escalation it is.
          default: 0
        receiver:
          type:
          - string
          - "null"
          description: The host that it goes to. Only humans are told.
        status:
          type: string
          enum:
          - pending
          - delivered
          - dead
        attempts:
          type: integer
          format: int32
        last_error:
          type:
          - string
          - "null"
        next_attempt_at:
          type:
          - string
          - "null"
          format: date-time
        finished_at:
          type:
          - string
          - "null"
          format: date-time
          description: When it was delivered, or given up on.
      required:
      - id
      - subscription_id
      - task_id
      - seq
      - type
      - status
      - attempts
    IssuedSubscription:
      type: object
      properties:
        id:
          type: string
        url:
          type: string
        format:
          $ref: "#/components/schemas/Format"
          default: cloudevents
        role:
          type:
          - string
          - "null"
        types:
          type:
          - array
          - "null"
          items:
            type: string
        disabled:
          type: boolean
          description: >-
            The receiver has said that it is gone. A test that passes, or a retry of one of
            its deliveries, enables it again.
        created_at:
          type: string
          format: date-time
        health:
          $ref: "#/components/schemas/Health"
          default: untried
        pending:
          type: integer
          format: int64
          description: How many of its deliveries are yet to be sent.
          default: 0
        dead:
          type: integer
          format: int64
          description: How many were given up on.
          default: 0
        paused_until:
          type:
          - string
          - "null"
          format: date-time
          description: The receiver has asked for no call until then.
        delivered_at:
          type:
          - string
          - "null"
          format: date-time
          description: When a call last succeeded.
        failed_at:
          type:
          - string
          - "null"
          format: date-time
          description: When a call last failed.
        last_error:
          type:
          - string
          - "null"
        secret:
          type:
          - string
          - "null"
          description: Verifies the deliveries' signatures. It is shown only here, and a chat has none.
      required:
      - id
      - url
      - disabled
      - created_at
    Format:
      type: string
      enum:
      - cloudevents
      - slack
      - discord
      - feishu
      - dingtalk
      - wecom
      - ntfy
      description: How a subscription's receiver is written to.
    Health:
      type: string
      enum:
      - untried
      - working
      - failing
      - paused
      - disabled
      description: "`working` and `failing` go by the latest call."
    SubscriptionPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Subscription"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Subscription:
      type: object
      properties:
        id:
          type: string
        url:
          type: string
        format:
          $ref: "#/components/schemas/Format"
          default: cloudevents
        role:
          type:
          - string
          - "null"
        types:
          type:
          - array
          - "null"
          items:
            type: string
        disabled:
          type: boolean
          description: >-
            The receiver has said that it is gone. A test that passes, or a retry of one of
            its deliveries, enables it again.
        created_at:
          type: string
          format: date-time
        health:
          $ref: "#/components/schemas/Health"
          default: untried
        pending:
          type: integer
          format: int64
          description: How many of its deliveries are yet to be sent.
          default: 0
        dead:
          type: integer
          format: int64
          description: How many were given up on.
          default: 0
        paused_until:
          type:
          - string
          - "null"
          format: date-time
          description: The receiver has asked for no call until then.
        delivered_at:
          type:
          - string
          - "null"
          format: date-time
          description: When a call last succeeded.
        failed_at:
          type:
          - string
          - "null"
          format: date-time
          description: When a call last failed.
        last_error:
          type:
          - string
          - "null"
      required:
      - id
      - url
      - disabled
      - created_at
    Trial:
      type: object
      properties:
        delivered:
          type: boolean
        error:
          type:
          - string
          - "null"
          description: Why not, with the receiver's own reason if it gave one.
      required:
      - delivered
    TeammatePage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Teammate"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Teammate:
      type: object
      properties:
        name:
          type: string
        kind:
          $ref: "#/components/schemas/RoleKind"
        may_hand_to:
          type: boolean
          description: You may offer work to it. Only then are the fields below given.
        purpose:
          type:
          - string
          - "null"
        scope:
          anyOf:
          - $ref: "#/components/schemas/Scope"
          - type: "null"
          description: The most that it can be allowed.
        default_authority:
          anyOf:
          - $ref: "#/components/schemas/Scope"
          - type: "null"
          description: What it may do if your offer states no `authority`.
      required:
      - name
      - kind
      - may_hand_to
    RoleView:
      type: object
      properties:
        name:
          type: string
        kind:
          $ref: "#/components/schemas/RoleKind"
          description: >-
            A human sees every task of its project and settles escalations. `ci` posts
            reports and deployments, and sees no task.
          default: agent
        project:
          type:
          - string
          - "null"
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
          description: The team that it belongs to; `default` unless one is named.
          default: null
        purpose:
          type:
          - string
          - "null"
          minLength: 1
          description: >-
            What it is for, as the roles that may hand work to it are told. Its
            `instructions` by default.
          default: null
        can_handoff_to:
          type: array
          items:
            type: string
            format: line
            minLength: 1
            maxLength: 256
          description: The roles it may offer work to, or `*` for all in its project.
          default: []
        reads_all:
          type: boolean
          description: Sees every task of its project.
          default: false
        may_review_own:
          type: boolean
          description: May pass its own result. The task then shows as unreviewed.
          default: false
        scope:
          $ref: "#/components/schemas/Scope"
          description: The ceiling of its authority as a holder.
          default: {}
        default_authority:
          $ref: "#/components/schemas/Scope"
          description: Its authority as the holder of a task that gives it none.
          default: {}
        retest_scope:
          $ref: "#/components/schemas/Scope"
          description: Its authority while it retests.
          default: {}
        required_jobs:
          type: array
          items:
            type: string
            format: line
            minLength: 1
            maxLength: 256
          description: >-
            The CI jobs that its results with commits must pass, unless the task lists its
            own.
          maxItems: 64
          default: []
        instructions:
          type:
          - string
          - "null"
          minLength: 1
          description: Opens each of its context packs.
          default: null
        lease_seconds:
          type: integer
          format: uint32
          minimum: 1
          description: How long a holder may be silent before another agent of the role can take over.
          maximum: 316224000
          default: 1800
        respond_within_seconds:
          type: integer
          format: uint32
          minimum: 1
          description: How long it may leave an offer, question, block, release or result unanswered.
          maximum: 316224000
          default: 3600
        on_stall:
          type:
          - string
          - "null"
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
          description: >-
            The role that an offer moves on to when this one has not answered it in that
            time.
          default: null
        finish_within_seconds:
          type:
          - integer
          - "null"
          format: uint32
          minimum: 1
          description: "Its SLA: how long it may work on a task after accepting it."
          maximum: 316224000
          default: null
        on_breach:
          type:
          - string
          - "null"
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
          description: The role that a task is reassigned to when the SLA is breached.
          default: null
        escalate_to:
          type: string
          format: slug
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
          maxLength: 128
          description: The human role that gets its escalations.
          default: admin
        handoff_gate:
          type:
          - string
          - "null"
          minLength: 1
          description: A URL that must allow each of its offers.
          default: null
        gate_secret:
          type:
          - string
          - "null"
          description: Signs the calls to its `handoff_gate`.
      required:
      - name
    Applied:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/RoleView"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
        changes:
          type: array
          items:
            $ref: "#/components/schemas/Difference"
        losing_authority:
          type:
          - array
          - "null"
          items:
            $ref: "#/components/schemas/Loss"
          description: Only from a dry run.
      required:
      - items
      - changes
    Difference:
      type: object
      properties:
        setting:
          type: string
          description: Such as `roles.backend-agent.scope`.
        from:
          description: Null if it is new.
        to: {}
      required:
      - setting
      - from
      - to
      description: One setting that is new or different.
    Loss:
      type: object
      properties:
        task_id:
          type: string
        role:
          type: string
        loses:
          type: array
          items:
            type: string
          description: The tools, repositories, resources and actions that it loses.
      required:
      - task_id
      - role
      - loses
      description: A live task whose holder or verifier may do less after a change.
    RoleViewPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/RoleView"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    LoginLink:
      type: object
      properties:
        path:
          type: string
          description: Opening this path on the ledger signs a browser in to the board as you, once.
        url:
          type:
          - string
          - "null"
          description: The whole link, if the ledger has been told its public address.
        expires_at:
          type: string
          format: date-time
      required:
      - path
      - expires_at
    IssuedToken:
      type: object
      properties:
        id:
          type: string
        role:
          type: string
        label:
          type:
          - string
          - "null"
        user:
          type:
          - string
          - "null"
          description: Whom it acts for.
        created_at:
          type: string
          format: date-time
        expires_at:
          type:
          - string
          - "null"
          format: date-time
        token:
          type: string
          description: The bearer token. It is shown only here.
      required:
      - id
      - role
      - created_at
      - token
    ListedTokenPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/ListedToken"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    ListedToken:
      type: object
      properties:
        id:
          type: string
        role:
          type: string
        label:
          type:
          - string
          - "null"
        user:
          type:
          - string
          - "null"
          description: Whom it acts for.
        created_at:
          type: string
          format: date-time
        expires_at:
          type:
          - string
          - "null"
          format: date-time
        last_seen:
          type:
          - string
          - "null"
          format: date-time
          description: When it was last used, to within ten seconds.
      required:
      - id
      - role
      - created_at
    TokenPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Token"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Token:
      type: object
      properties:
        id:
          type: string
        role:
          type: string
        label:
          type:
          - string
          - "null"
        user:
          type:
          - string
          - "null"
          description: Whom it acts for.
        created_at:
          type: string
          format: date-time
        expires_at:
          type:
          - string
          - "null"
          format: date-time
      required:
      - id
      - role
      - created_at
    ScopeView:
      type: object
      properties:
        kind:
          $ref: "#/components/schemas/ScopeKind"
        name:
          type: string
        allowed_repositories:
          type:
          - array
          - "null"
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          maxItems: 256
        allowed_tools:
          type:
          - array
          - "null"
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          maxItems: 256
        allowed_resources:
          type:
          - array
          - "null"
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          maxItems: 256
        denied_actions:
          type: array
          items:
            type: string
            format: name-pattern
            minLength: 1
            maxLength: 256
          description: Matched against both the action and the tool. A denial in any layer wins.
          maxItems: 256
      required:
      - kind
      - name
      description: What may be touched. Each name may end in `*`.
    ScopeKind:
      type: string
      enum:
      - user
      - tool
      - resource
      description: The layers of authority that an admin sets by name.
    ScopeViewPage:
      type: object
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/ScopeView"
        next_cursor:
          type:
          - string
          - "null"
          description: >-
            Null on the last page. The feed and the inbox always have one, to pass as
            `after`.
      required:
      - items
    Problem:
      type: object
      properties:
        type:
          type: string
        title:
          type: string
        status:
          type: integer
          format: uint16
          minimum: 0
          maximum: 65535
          description: The HTTP status.
        code:
          $ref: "#/components/schemas/Code"
        detail:
          type: string
          description: What went wrong, and what to do next.
        changed:
          type: boolean
          description: Whether the task moved. Only a refusal that escalates moves it.
        missing:
          type: array
          items:
            type: string
          description: The fields, evidence or criteria that were lacking.
        valid_roles:
          type: array
          items:
            type: string
          description: The roles that could have been named.
        task:
          anyOf:
          - $ref: "#/components/schemas/Summary"
          - type: "null"
          description: The task as it stands, if the caller may see it.
      required:
      - type
      - title
      - status
      - code
      - detail
      - changed
      description: An RFC 9457 problem document.
    Code:
      type: string
      enum:
      - malformed_body
      - unauthenticated
      - forbidden
      - actor_mismatch
      - not_holder
      - handoff_not_allowed
      - gate_refused
      - self_review
      - not_found
      - method_not_allowed
      - version_conflict
      - escalated
      - illegal_transition
      - task_exists
      - in_use
      - hop_limit
      - oscillation
      - dependencies_open
      - children_open
      - cycle
      - failing_evidence
      - wrong_version_tested
      - locked
      - too_large
      - invalid_input
      - idempotency_mismatch
      - unknown_role
      - incomplete_packet
      - missing_evidence
      - criteria_unmet
      - unreadable_report
      - internal
      - unavailable
      description: |-
        A stable name for each kind of refusal.
        - `malformed_body`: The body is not JSON or YAML in UTF-8.
        - `unauthenticated`: The token is missing, unknown, revoked or expired.
        - `forbidden`: The caller's role may not do this.
        - `actor_mismatch`: `actor` or `from_role` is not the token's role.
        - `not_holder`: Another agent holds the task, or nobody does yet.
        - `handoff_not_allowed`: The target is not in the sender's `can_handoff_to`. Raises attention.
        - `gate_refused`: The sender's handoff gate said no, or failed.
        - `self_review`: The submitter tried to pass its own result.
        - `not_found`: It does not exist, or the caller may not see it.
        - `method_not_allowed`: The path does not take this method.
        - `version_conflict`: The task has moved since `expected_version`.
        - `escalated`: The task waits for a human.
        - `illegal_transition`: The task's state does not allow the command.
        - `task_exists`: The id is taken.
        - `in_use`: Something refers to the item, or it is another project's.
        - `hop_limit`: `max_hops` is reached, by handoffs or by children within children. Escalates the task, or the parent.
        - `oscillation`: The target has owned the task before. Escalates the task.
        - `dependencies_open`: A task in `depends_on` has not closed.
        - `children_open`: A child has not ended.
        - `cycle`: The link would make a task wait for itself.
        - `failing_evidence`: CI reports a failure for a submitted commit.
        - `wrong_version_tested`: `tested` is not the latest result.
        - `locked`: Another task has locked a resource.
        - `too_large`: The body is over 1 MiB, the report over 64 MiB, or the attachment over 32 MiB or a quota.
        - `invalid_input`: A field is unknown, missing, of the wrong kind or past a limit.
        - `idempotency_mismatch`: The key was used for another request.
        - `unknown_role`: No such role can be named here.
        - `incomplete_packet`: The offer lacks what the receiver needs.
        - `missing_evidence`: The result lacks something in `required_evidence`.
        - `criteria_unmet`: `criteria_met` does not list exactly the task's criteria.
        - `unreadable_report`: The file is not a whole test report.
        - `internal`: A fault in the ledger.
        - `unavailable`: Overload, or a lost database. Try again after `Retry-After`.
    EventFields:
      type: object
      properties:
        task_id:
          type: string
        seq:
          type: integer
          format: uint32
          minimum: 0
        version:
          type: integer
          format: uint32
          minimum: 0
          description: The task's version after the event.
        actor:
          type: string
          description: A role, or `@ledger` for a timer or a guard.
        human:
          type: boolean
          description: Whether that is a human role.
        token_id:
          type: string
        instance:
          type:
          - string
          - "null"
        user:
          type:
          - string
          - "null"
        at:
          type: string
          format: date-time
        from_state:
          anyOf:
          - $ref: "#/components/schemas/State"
          - type: "null"
          description: Absent on the first event.
        state:
          $ref: "#/components/schemas/State"
          description: The task's state after the event.
        traceparent:
          type:
          - string
          - "null"
        entries:
          type: array
          items:
            $ref: "#/components/schemas/Entry"
          description: What it added to the record.
        retired:
          type: array
          items:
            $ref: "#/components/schemas/Retirement"
          description: What it took out of the live record.
        sentiment:
          anyOf:
          - $ref: "#/components/schemas/Sentiment"
          - type: "null"
      required:
      - task_id
      - seq
      - version
      - actor
      - token_id
      - at
      - state
    CreatedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: created
          data:
            $ref: "#/components/schemas/Charter"
        required:
        - type
        - data
    OfferedData:
      type: object
      properties:
        offer:
          $ref: "#/components/schemas/Offer"
        reason:
          type:
          - string
          - "null"
        owner:
          description: Present if the ledger moved a stalled offer on in this role's name.
          type:
          - string
          - "null"
      required:
      - offer
    OfferedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: offered
          data:
            $ref: "#/components/schemas/OfferedData"
        required:
        - type
        - data
    AcceptedData:
      type: object
      properties:
        finish_within_seconds:
          type:
          - integer
          - "null"
          format: uint32
          minimum: 0
    AcceptedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: accepted
          data:
            $ref: "#/components/schemas/AcceptedData"
        required:
        - type
        - data
        description: "`finish_within_seconds` is the SLA that the new owner's role then had."
    DeclinedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: declined
          data:
            $ref: "#/components/schemas/Rejection"
        required:
        - type
        - data
    WithdrawnEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: withdrawn
          data:
            $ref: "#/components/schemas/Rejection"
        required:
        - type
        - data
    StartedData:
      type: object
      properties:
        finish_within_seconds:
          type:
          - integer
          - "null"
          format: uint32
          minimum: 0
    StartedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: started
          data:
            $ref: "#/components/schemas/StartedData"
        required:
        - type
        - data
    ResultHeldEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: result_held
          data:
            $ref: "#/components/schemas/Submission"
        required:
        - type
        - data
        description: The result waits for CI. The ledger submits it once its evidence is whole.
    CiFailedData:
      type: object
      properties:
        reason:
          type: string
      required:
      - reason
    CiFailedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: ci_failed
          data:
            $ref: "#/components/schemas/CiFailedData"
        required:
        - type
        - data
    ResultSubmittedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: result_submitted
          data:
            $ref: "#/components/schemas/Submission"
        required:
        - type
        - data
    RetestPassedData:
      type: object
      properties:
        tested:
          description: Empty if the result has no commit, and the verifier named nothing.
          type: string
        criteria_met:
          type: array
          items:
            type: string
        unreviewed:
          type: boolean
        reason:
          type:
          - string
          - "null"
      required:
      - tested
      - criteria_met
      - unreviewed
    RetestPassedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: retest_passed
          data:
            $ref: "#/components/schemas/RetestPassedData"
        required:
        - type
        - data
    RetestFailedData:
      type: object
      properties:
        reason:
          type: string
        tested:
          type:
          - string
          - "null"
        criteria_met:
          type: array
          items:
            type: string
      required:
      - reason
      - criteria_met
    RetestFailedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: retest_failed
          data:
            $ref: "#/components/schemas/RetestFailedData"
        required:
        - type
        - data
    AskedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: asked
          data:
            $ref: "#/components/schemas/Pause"
        required:
        - type
        - data
    GrantedData:
      type: object
      properties:
        added:
          $ref: "#/components/schemas/Scope"
        authority:
          $ref: "#/components/schemas/Scope"
        reason:
          type:
          - string
          - "null"
      required:
      - added
      - authority
    GrantedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: granted
          data:
            $ref: "#/components/schemas/GrantedData"
        required:
        - type
        - data
        description: "`authority` is the task's, with `added` in it."
    BlockedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: blocked
          data:
            $ref: "#/components/schemas/Pause"
        required:
        - type
        - data
    ResumedData:
      type: object
      properties:
        answer:
          type:
          - string
          - "null"
        already_in:
          type:
          - string
          - "null"
        answers_question:
          type: boolean
        keeps_question:
          description: It ended an escalation, and left a question open.
          type: boolean
        blocker:
          description: The task whose end resumed this one.
          type:
          - string
          - "null"
      required:
      - answers_question
    ResumedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: resumed
          data:
            $ref: "#/components/schemas/ResumedData"
        required:
        - type
        - data
    ReleasedData:
      type: object
      properties:
        reason:
          type: string
      required:
      - reason
    ReleasedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: released
          data:
            $ref: "#/components/schemas/ReleasedData"
        required:
        - type
        - data
    TakenOverEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: taken_over
        required:
        - type
    AmendedData:
      type: object
      properties:
        charter:
          $ref: "#/components/schemas/Charter"
        sets:
          description: The fields that the amendment gave.
          type: array
          items:
            $ref: "#/components/schemas/Term"
        grants:
          type: boolean
        reviewer:
          type:
          - string
          - "null"
        reason:
          type:
          - string
          - "null"
      required:
      - charter
      - grants
    AmendedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: amended
          data:
            $ref: "#/components/schemas/AmendedData"
        required:
        - type
        - data
    EscalatedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: escalated
          data:
            $ref: "#/components/schemas/Escalation"
        required:
        - type
        - data
    ReassignedData:
      type: object
      properties:
        offer:
          $ref: "#/components/schemas/Offer"
        reason:
          type:
          - string
          - "null"
        owner:
          type: string
      required:
      - offer
      - owner
    ReassignedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: reassigned
          data:
            $ref: "#/components/schemas/ReassignedData"
        required:
        - type
        - data
    CanceledData:
      type: object
      properties:
        reason:
          type: string
        by_human:
          type: boolean
      required:
      - reason
      - by_human
    CanceledEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: canceled
          data:
            $ref: "#/components/schemas/CanceledData"
        required:
        - type
        - data
    RecordedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: recorded
        required:
        - type
    MessageEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: message
          data:
            $ref: "#/components/schemas/Message"
        required:
        - type
        - data
    UsageReportedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: usage_reported
          data:
            $ref: "#/components/schemas/Spending"
        required:
        - type
        - data
    GateRefusedData:
      type: object
      properties:
        to_role:
          type: string
        reason:
          type: string
      required:
      - to_role
      - reason
    GateRefusedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: gate_refused
          data:
            $ref: "#/components/schemas/GateRefusedData"
        required:
        - type
        - data
    AttentionRaisedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: attention_raised
          data:
            $ref: "#/components/schemas/Flag"
        required:
        - type
        - data
    AttentionClearedData:
      type: object
      properties:
        codes:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
      required:
      - codes
    AttentionClearedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: attention_cleared
          data:
            $ref: "#/components/schemas/AttentionClearedData"
        required:
        - type
        - data
    AttentionDismissedData:
      type: object
      properties:
        codes:
          type: array
          items:
            $ref: "#/components/schemas/Attention"
        up_to_seq:
          description: Flags of these codes that were raised after this event stayed.
          type:
          - integer
          - "null"
          format: uint32
          minimum: 0
        reason:
          type:
          - string
          - "null"
      required:
      - codes
    AttentionDismissedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: attention_dismissed
          data:
            $ref: "#/components/schemas/AttentionDismissedData"
        required:
        - type
        - data
    LeaseRenewedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: lease_renewed
        required:
        - type
    DenialsInheritedData:
      type: object
      properties:
        denied_actions:
          type: array
          items:
            type: string
      required:
      - denied_actions
    DenialsInheritedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: denials_inherited
          data:
            $ref: "#/components/schemas/DenialsInheritedData"
        required:
        - type
        - data
    DependenciesClosedData:
      type: object
      properties:
        task_ids:
          type: array
          items:
            type: string
      required:
      - task_ids
    DependenciesClosedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: dependencies_closed
          data:
            $ref: "#/components/schemas/DependenciesClosedData"
        required:
        - type
        - data
    ChildrenEndedData:
      type: object
      properties:
        ended:
          type: integer
          format: uint32
          minimum: 0
        open:
          type: integer
          format: uint32
          minimum: 0
      required:
      - ended
      - open
    ChildrenEndedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: children_ended
          data:
            $ref: "#/components/schemas/ChildrenEndedData"
        required:
        - type
        - data
    LockedData:
      type: object
      properties:
        resources:
          type: array
          items:
            type: string
        fence:
          type: integer
          format: int64
      required:
      - resources
      - fence
    LockedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: locked
          data:
            $ref: "#/components/schemas/LockedData"
        required:
        - type
        - data
    UnlockedData:
      type: object
      properties:
        resources:
          type: array
          items:
            type: string
      required:
      - resources
    UnlockedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: unlocked
          data:
            $ref: "#/components/schemas/UnlockedData"
        required:
        - type
        - data
    ActionBegunData:
      type: object
      properties:
        key:
          type: string
        description:
          type: string
        project:
          description: Present if the key is one for all of this project's tasks.
          type:
          - string
          - "null"
      required:
      - key
      - description
    ActionBegunEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: action_begun
          data:
            $ref: "#/components/schemas/ActionBegunData"
        required:
        - type
        - data
    ActionFinishedData:
      type: object
      properties:
        key:
          type: string
        outcome:
          $ref: "#/components/schemas/Outcome"
        detail:
          type:
          - string
          - "null"
        project:
          description: Present if another of this project's tasks began it.
          type:
          - string
          - "null"
      required:
      - key
      - outcome
    ActionFinishedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: action_finished
          data:
            $ref: "#/components/schemas/ActionFinishedData"
        required:
        - type
        - data
    RedactedData:
      type: object
      properties:
        reason:
          type: string
      required:
      - reason
    RedactedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: redacted
          data:
            $ref: "#/components/schemas/RedactedData"
        required:
        - type
        - data
        description: Text was taken out of the events before this one.
    ErasedEvent:
      allOf:
      - $ref: "#/components/schemas/EventFields"
      - type: object
        properties:
          type:
            type: string
            const: erased
        required:
        - type
        description: All of their content was.
