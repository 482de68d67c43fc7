openapi: 3.1.0
info:
  title: Candor
  description: An HTTP/SSE session server for coding agents. Every enumeration is open.
  license:
    name: Apache-2.0
    identifier: Apache-2.0
  version: 0.2.0
paths:
  /admin/keys:
    get:
      tags:
      - admin
      summary: Lists keys, oldest first.
      operationId: list_keys
      parameters:
      - name: tenant
        in: query
        description: Only this tenant's.
        required: false
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/KeyList'
        default:
          $ref: '#/components/responses/Refusal'
    post:
      tags:
      - admin
      summary: Makes a key, and its tenant if that is new.
      operationId: create_key
      parameters:
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/KeyRequest'
        required: true
      responses:
        '200':
          description: The key.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/NewKey'
        default:
          $ref: '#/components/responses/Refusal'
  /admin/keys/{key_id}:
    delete:
      tags:
      - admin
      summary: Revokes a key and its tokens, and closes their open streams on every node.
      operationId: revoke_key
      parameters:
      - name: key_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The key.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Key'
        default:
          $ref: '#/components/responses/Refusal'
  /admin/tenants:
    get:
      tags:
      - admin
      summary: Lists tenants, by name.
      operationId: list_tenants
      parameters:
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TenantList'
        default:
          $ref: '#/components/responses/Refusal'
  /admin/tenants/{tenant}:
    get:
      tags:
      - admin
      summary: Reads a tenant.
      operationId: get_tenant
      parameters:
      - name: tenant
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The tenant.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TenantAccount'
        default:
          $ref: '#/components/responses/Refusal'
    put:
      tags:
      - admin
      summary: Makes a tenant, or replaces its policy.
      operationId: put_tenant
      parameters:
      - name: tenant
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/TenantPolicy'
              - type: 'null'
      responses:
        '200':
          description: The tenant.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TenantAccount'
        default:
          $ref: '#/components/responses/Refusal'
    delete:
      tags:
      - admin
      summary: Erases a tenant, with its keys, sessions and managed workspaces.
      operationId: erase_tenant
      parameters:
      - name: tenant
        in: path
        required: true
        schema:
          type: string
      - name: usage
        in: query
        description: Erase its usage ledger too.
        required: false
        schema:
          type: boolean
      responses:
        '204':
          description: It is gone.
        default:
          $ref: '#/components/responses/Refusal'
  /admin/tenants/{tenant}/usage:
    get:
      tags:
      - admin
      summary: Reads a tenant's usage ledger.
      operationId: get_tenant_usage
      parameters:
      - name: tenant
        in: path
        required: true
        schema:
          type: string
      - name: from
        in: query
        description: Inclusive, in UTC.
        required: false
        schema:
          type: string
          format: date-time
      - name: to
        in: query
        description: Exclusive, in UTC.
        required: false
        schema:
          type: string
          format: date-time
      - name: session_id
        in: query
        required: false
        schema:
          type: string
      - name: model
        in: query
        required: false
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/UsageReport'
        default:
          $ref: '#/components/responses/Refusal'
  /ag-ui:
    post:
      tags:
      - frontends
      summary: Runs a thread's latest message, or carries its turn on with an answer. With neither, follows the running turn.
      operationId: ag_ui_run
      parameters:
      - name: Last-Event-ID
        in: header
        description: '`0` asks for an SSE `id` after each write. To go on after a cut, repeat the request with the last one.'
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RunAgentInput'
        required: true
      responses:
        '200':
          description: AG-UI events, until the turn ends or needs the client.
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
        default:
          $ref: '#/components/responses/Refusal'
  /ai-sdk/chat:
    post:
      tags:
      - frontends
      summary: Sends a chat's latest message, or its answer to an approval or a client tool's call.
      operationId: ai_sdk_chat
      parameters:
      - name: live
        in: query
        description: |-
          Send text as the model writes it, not once its reply is whole. The protocol cannot take text back, so the page
          must then hide the text parts that have `providerMetadata.candor.voided`.
        required: false
        schema:
          type: boolean
      - name: Last-Event-ID
        in: header
        description: '`0` asks for an SSE `id` after each write. To go on after a cut, repeat the request with the last one.'
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ChatRequest'
        required: true
      responses:
        '200':
          description: A UI message stream, until the turn ends or needs the client.
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
        default:
          $ref: '#/components/responses/Refusal'
  /ai-sdk/chat/{id}/stream:
    get:
      tags:
      - frontends
      summary: Replays a chat's running turn from its beginning, and follows it.
      operationId: ai_sdk_stream
      parameters:
      - name: id
        in: path
        description: The chat.
        required: true
        schema:
          type: string
      - name: live
        in: query
        description: As for `POST /ai-sdk/chat`.
        required: false
        schema:
          type: boolean
      - name: turn
        in: query
        description: Replay this turn, even if it has ended.
        required: false
        schema:
          type: string
      - name: Last-Event-ID
        in: header
        description: '`0` asks for an SSE `id` after each write. To go on after a cut, repeat the request with the last one.'
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A UI message stream.
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
        '204':
          description: No turn is running, or the chat has no session yet.
        default:
          $ref: '#/components/responses/Refusal'
  /events:
    get:
      tags:
      - events
      summary: Streams several sessions' events on one connection.
      description: The SSE `id` is a cursor for them all, so `EventSource` resumes by itself. Each event's own id is its `event_id`.
      operationId: merged_events
      parameters:
      - name: sessions
        in: query
        description: Up to 64 session ids, with commas between.
        required: true
        schema:
          type: string
      - name: after
        in: query
        description: An event id for each of them, in the same order. With no cursor, only new events are sent.
        required: false
        schema:
          type: string
      - name: Last-Event-ID
        in: header
        description: Wins over `after`.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The events.
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
                    contentSchema:
                      $ref: '#/components/schemas/Event'
                    contentMediaType: application/json
        default:
          $ref: '#/components/responses/Refusal'
  /failures/{trace_id}:
    get:
      tags:
      - turns
      summary: Reads a stored failure.
      operationId: get_failure
      parameters:
      - name: trace_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The `Error`'s fields, and timings.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FailureRecord'
        default:
          $ref: '#/components/responses/Refusal'
  /healthz:
    get:
      tags:
      - server
      summary: Whether this node can do its work. It stays 200 while the database is down, since a restart would not help.
      operationId: health
      responses:
        '200':
          description: Alive.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '503':
          description: Stuck. Restart it.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        default:
          $ref: '#/components/responses/Refusal'
      security:
      - {}
  /metrics:
    get:
      tags:
      - server
      summary: This node's metrics, for Prometheus. Tenants cannot read them.
      operationId: metrics
      responses:
        '200':
          description: The metrics.
          content:
            text/plain:
              schema:
                type: string
        default:
          $ref: '#/components/responses/Refusal'
  /models:
    get:
      tags:
      - tenant
      summary: Lists the known models that you are allowed and have a key for. A provider may serve others, which work too.
      operationId: list_models
      responses:
        '200':
          description: All of them.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelList'
        default:
          $ref: '#/components/responses/Refusal'
  /openapi.json:
    get:
      tags:
      - server
      summary: This description, as JSON.
      operationId: openapi_json
      responses:
        '200':
          description: OpenAPI 3.1.
          content:
            application/json:
              schema:
                type: object
        default:
          $ref: '#/components/responses/Refusal'
      security:
      - {}
  /openapi.yaml:
    get:
      tags:
      - server
      summary: This description, as YAML.
      operationId: openapi_yaml
      responses:
        '200':
          description: OpenAPI 3.1.
          content:
            application/yaml: {}
        default:
          $ref: '#/components/responses/Refusal'
      security:
      - {}
  /provider-keys:
    get:
      tags:
      - tenant
      summary: Lists the providers that you have stored a key for. The keys cannot be read back.
      operationId: list_provider_keys
      responses:
        '200':
          description: All of them.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ProviderKeyList'
        default:
          $ref: '#/components/responses/Refusal'
  /provider-keys/{provider}:
    put:
      tags:
      - tenant
      summary: Stores your own key for a provider, encrypted. While you have any, the operator's keys are never used for you.
      operationId: put_provider_key
      parameters:
      - name: provider
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ProviderKey'
        required: true
      responses:
        '204':
          description: It is stored.
        default:
          $ref: '#/components/responses/Refusal'
    delete:
      tags:
      - tenant
      summary: Forgets your key for a provider.
      operationId: delete_provider_key
      parameters:
      - name: provider
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: It is gone.
        default:
          $ref: '#/components/responses/Refusal'
  /readyz:
    get:
      tags:
      - server
      summary: Whether this node should be sent requests.
      operationId: readiness
      responses:
        '200':
          description: Ready.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Readiness'
        '503':
          description: Not ready.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Readiness'
        default:
          $ref: '#/components/responses/Refusal'
      security:
      - {}
  /sessions:
    get:
      tags:
      - sessions
      summary: Lists your sessions, newest first.
      description: Up to 8 parameters `metadata.KEY=VALUE` keep the sessions whose metadata has them all, as a string, a number or a boolean.
      operationId: list_sessions
      parameters:
      - name: q
        in: query
        description: Text that the title holds, in any letter case. At most 256 bytes.
        required: false
        schema:
          type: string
      - name: order
        in: query
        description: '`created` by default.'
        required: false
        schema:
          type: string
          enum:
          - created
          - activity
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SessionList'
        default:
          $ref: '#/components/responses/Refusal'
    post:
      tags:
      - sessions
      summary: Makes a session.
      operationId: create_session
      parameters:
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's session.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/SessionOptions'
              - type: 'null'
      responses:
        '200':
          description: The session.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}:
    get:
      tags:
      - sessions
      summary: Reads a session.
      operationId: get_session
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The session.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          $ref: '#/components/responses/Refusal'
    delete:
      tags:
      - sessions
      summary: Cancels the session's turn, stops its processes and erases its data. A `repo_path` is never deleted.
      operationId: delete_session
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      responses:
        '200':
          description: It is gone.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Closed'
        default:
          $ref: '#/components/responses/Refusal'
    patch:
      tags:
      - sessions
      summary: Changes a session's options. Its title, metadata, approval policy, rules and `read_only` can change during a turn.
      operationId: update_session
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SessionPatch'
        required: true
      responses:
        '200':
          description: The session.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/answers:
    post:
      tags:
      - approvals
      summary: Answers a `QuestionAsked`. The same answer again is 200; any other to a question that is not pending is 409.
      operationId: answer_question
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AnswerRequest'
        required: true
      responses:
        '200':
          description: It is journalled.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CallRef'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/approvals:
    get:
      tags:
      - approvals
      summary: Lists the approvals that wait for an answer, children's included.
      operationId: list_approvals
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ApprovalList'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/approve:
    post:
      tags:
      - approvals
      summary: Answers an `ApprovalRequest`. The same answer again is 200; any other to a request that is not pending is 400.
      operationId: approve
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: request_id
        in: query
        required: false
        schema:
          type: string
      - name: approved
        in: query
        required: false
        schema:
          type: boolean
      - name: feedback
        in: query
        required: false
        schema:
          type: string
      - name: scope
        in: query
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/ApproveRequest'
              - type: 'null'
      responses:
        '200':
          description: It is journalled.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Decision'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/blobs/{blob_id}:
    get:
      tags:
      - turns
      summary: Reads an image of a prompt or a result.
      operationId: get_blob
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: blob_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The image.
          content:
            image/png: {}
            image/jpeg: {}
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/cancel:
    post:
      tags:
      - turns
      summary: Stops the running turn, or withdraws a queued one. The turn's stream has the ending.
      operationId: cancel
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/CancelRequest'
              - type: 'null'
      responses:
        '202':
          description: The turn, or null if there was none to cancel.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TurnRef'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/checkpoints:
    get:
      tags:
      - history
      summary: Lists a session's checkpoints, oldest first.
      operationId: list_checkpoints
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CheckpointList'
        default:
          $ref: '#/components/responses/Refusal'
    post:
      tags:
      - history
      summary: Marks a point to go back to or fork from, between turns.
      operationId: create_checkpoint
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/CheckpointRequest'
              - type: 'null'
      responses:
        '200':
          description: The checkpoint.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/NewCheckpoint'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/checkpoints/{checkpoint_id}/restore:
    post:
      tags:
      - history
      summary: Takes the conversation back to a checkpoint and, with `files`, the session's own changes to the files.
      operationId: restore_checkpoint
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: checkpoint_id
        in: path
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/RestoreRequest'
              - type: 'null'
      responses:
        '200':
          description: What could not be undone.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Restored'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/compact:
    post:
      tags:
      - history
      summary: Replaces the conversation by a summary now, between turns. The journal keeps it all.
      operationId: compact
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      responses:
        '200':
          description: What the summary stands in for.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Compacted'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/diff:
    get:
      tags:
      - history
      summary: What has changed in the workspace since the session first touched it.
      operationId: session_diff
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The changes.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Diff'
            text/x-diff:
              schema:
                type: string
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/events:
    get:
      tags:
      - events
      summary: Streams a session's events, from any point.
      operationId: session_events
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: after
        in: query
        description: Replay from the event after this one. With no cursor, only new events are sent.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: follow
        in: query
        description: With `false`, the stream ends at the latest event.
        required: false
        schema:
          type: boolean
      - name: Last-Event-ID
        in: header
        description: Wins over `after`.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      responses:
        '200':
          description: The events.
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
                    contentSchema:
                      $ref: '#/components/schemas/Event'
                    contentMediaType: application/json
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/files:
    get:
      tags:
      - files
      summary: Lists a folder, or the whole tree under it.
      operationId: list_files
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: directory
        in: query
        description: The workspace's root by default.
        required: false
        schema:
          type: string
      - name: recursive
        in: query
        description: List all that is under it, each folder ahead of its content, less `.git` and what is ignored.
        required: false
        schema:
          type: boolean
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FileListing'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/files/content:
    get:
      tags:
      - files
      summary: Reads a file's bytes, with an `ETag`. For a read-only token, the session's secrets are masked.
      operationId: read_file
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: path
        in: query
        description: Relative to the workspace.
        required: true
        schema:
          type: string
      - name: If-Match
        in: header
        description: ETags, or `*` for any. Unless the file has one of them, a change is 412.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: 'For a read, ETags that give 304. For a change, `*`: it is 412 if the file exists.'
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The file.
          headers:
            ETag:
              schema:
                type: string
          content:
            application/octet-stream: {}
        '304':
          description: It matches `If-None-Match`.
        default:
          $ref: '#/components/responses/Refusal'
    put:
      tags:
      - files
      summary: 'Writes a file atomically. With `If-Match`, or `If-None-Match: *` for a new one, it is 412 if someone got there first.'
      operationId: write_file
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: path
        in: query
        description: Relative to the workspace.
        required: true
        schema:
          type: string
      - name: If-Match
        in: header
        description: ETags, or `*` for any. Unless the file has one of them, a change is 412.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: 'For a read, ETags that give 304. For a change, `*`: it is 412 if the file exists.'
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        '200':
          description: It is written.
          headers:
            ETag:
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Written'
        default:
          $ref: '#/components/responses/Refusal'
    delete:
      tags:
      - files
      summary: Deletes a file. It takes `If-Match`.
      operationId: delete_file
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: path
        in: query
        description: Relative to the workspace.
        required: true
        schema:
          type: string
      - name: If-Match
        in: header
        description: ETags, or `*` for any. Unless the file has one of them, a change is 412.
        required: false
        schema:
          type: string
      - name: If-None-Match
        in: header
        description: 'For a read, ETags that give 304. For a change, `*`: it is 412 if the file exists.'
        required: false
        schema:
          type: string
      responses:
        '204':
          description: It is gone.
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/files/search:
    get:
      tags:
      - files
      summary: Finds lines in the files that are not ignored.
      operationId: search_files
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: query
        in: query
        description: What to find, within one line.
        required: true
        schema:
          type: string
      - name: regex
        in: query
        description: Whether `query` is a regular expression.
        required: false
        schema:
          type: boolean
      - name: case_sensitive
        in: query
        description: Whether letter case counts.
        required: false
        schema:
          type: boolean
      - name: directory
        in: query
        description: The folder or file to search. The default is the whole workspace.
        required: false
        schema:
          type: string
      - name: include
        in: query
        description: Globs, separated by commas, of which a file must match one.
        required: false
        schema:
          type: string
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      - name: limit
        in: query
        description: 'The most matches to give: 100 by default, and at most 1,000.'
        required: false
        schema:
          type: integer
          minimum: 0
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FileMatches'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/files/watch:
    get:
      tags:
      - files
      summary: Streams the paths that change, less `.git` and what is ignored. They are not journalled.
      description: 'The event `ready`, whose data is `{}`, comes once changes are being seen: list the files after it. All others are `changed`.'
      operationId: watch_files
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The changes.
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
                    contentSchema:
                      $ref: '#/components/schemas/WatchEvent'
                    contentMediaType: application/json
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/fork:
    post:
      tags:
      - history
      summary: Makes a new session with this one's history, and its own copy of the files that snapshots hold.
      operationId: fork_session
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/ForkRequest'
              - type: 'null'
      responses:
        '200':
          description: The new session.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Fork'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/messages:
    get:
      tags:
      - turns
      summary: Reads the conversation, oldest first, a running turn's text and calls included. Large messages make a page shorter.
      operationId: list_messages
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MessageList'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/previews:
    get:
      tags:
      - previews
      summary: Lists a session's links that still work, oldest first. Their URLs are not stored.
      operationId: list_previews
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PreviewList'
        default:
          $ref: '#/components/responses/Refusal'
    post:
      tags:
      - previews
      summary: Makes a link that serves one of the session's ports, HTTP and WebSocket, at the root of an origin of its own.
      operationId: create_preview
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's link, while that works.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/PreviewRequest'
        required: true
      responses:
        '200':
          description: The link. Its URL is shown this once.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PreviewLink'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/previews/{preview_id}:
    delete:
      tags:
      - previews
      summary: Ends a link, and cuts its open connections.
      operationId: delete_preview
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: preview_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The link that has ended.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Preview'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/prompt:
    post:
      tags:
      - turns
      summary: Starts a turn. It does not depend on this connection.
      operationId: prompt
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: prompt
        in: query
        description: In place of the body's.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's turn, also while it runs and after a restart.
        required: false
        schema:
          type: string
      - name: Prefer
        in: header
        description: With `respond-async`, the reply is 202 at once.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/PromptRequest'
              - type: 'null'
      responses:
        '200':
          description: 'The turn''s events to its ending, or with `stream: false` the turn.'
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
                    contentSchema:
                      $ref: '#/components/schemas/Event'
                    contentMediaType: application/json
            application/json:
              schema:
                $ref: '#/components/schemas/Turn'
        '202':
          description: 'Accepted, for `Prefer: respond-async`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TurnRef'
        '424':
          description: 'The turn failed, for `stream: false`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Turn'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/resume:
    post:
      tags:
      - turns
      summary: Starts a turn that carries on from the last failed or blocked one. No call that started is run again.
      operationId: resume
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's turn, also while it runs and after a restart.
        required: false
        schema:
          type: string
      - name: Prefer
        in: header
        description: With `respond-async`, the reply is 202 at once.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/ResumeRequest'
              - type: 'null'
      responses:
        '200':
          description: 'The turn''s events to its ending, or with `stream: false` the turn.'
          content:
            text/event-stream:
              schema:
                type: object
                required:
                - data
                properties:
                  id:
                    type: string
                  event:
                    type: string
                  data:
                    type: string
                    contentSchema:
                      $ref: '#/components/schemas/Event'
                    contentMediaType: application/json
            application/json:
              schema:
                $ref: '#/components/schemas/Turn'
        '202':
          description: 'Accepted, for `Prefer: respond-async`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TurnRef'
        '424':
          description: 'The turn failed, for `stream: false`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Turn'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/reverts/{revert_id}/diff:
    get:
      tags:
      - history
      summary: What a revert, a restore or an undo did to the files. The old side is what it kept.
      operationId: revert_diff
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: revert_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The changes.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Diff'
            text/x-diff:
              schema:
                type: string
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/reverts/{revert_id}/undo:
    post:
      tags:
      - history
      summary: Brings back what a revert, a restore or an undo replaced. It is 409, and changes nothing, if a file has changed since.
      operationId: undo_revert
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: revert_id
        in: path
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/UndoRequest'
              - type: 'null'
      responses:
        '200':
          description: What could not be brought back.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RevertUndone'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tasks:
    get:
      tags:
      - tasks
      summary: Lists a session's background commands, oldest first.
      operationId: list_tasks
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TaskList'
        default:
          $ref: '#/components/responses/Refusal'
    post:
      tags:
      - tasks
      summary: Runs a command of your own, journalled and confined like any other.
      operationId: run_task
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: wait_seconds
        in: query
        description: Answer once it has ended, or after this long.
        required: false
        schema:
          type: integer
          format: int64
          maximum: 3600
          minimum: 0
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TaskRequest'
        required: true
      responses:
        '200':
          description: The task.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Task'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tasks/{task_id}:
    get:
      tags:
      - tasks
      summary: Reads a command, in the background or not.
      operationId: get_task
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: task_id
        in: path
        required: true
        schema:
          type: string
      - name: wait_seconds
        in: query
        description: Answer once it has ended, or after this long.
        required: false
        schema:
          type: integer
          format: int64
          maximum: 3600
          minimum: 0
      responses:
        '200':
          description: The task.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Task'
        default:
          $ref: '#/components/responses/Refusal'
    delete:
      tags:
      - tasks
      summary: Kills a command and all that it started.
      operationId: stop_task
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: task_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The task, as it ended.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Task'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tasks/{task_id}/attach:
    get:
      tags:
      - terminals
      summary: Opens a WebSocket on a task's terminal.
      description: |-
        Binary frames are output one way, and keystrokes the other. A text frame is JSON: a `TerminalEvent` from the server,
        or a `TerminalRequest` from the client.
      operationId: attach_terminal
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: task_id
        in: path
        required: true
        schema:
          type: string
      - name: offset
        in: query
        description: The first byte of output to send. By default, the oldest that is kept.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      responses:
        '101':
          description: The WebSocket is open.
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tasks/{task_id}/input:
    post:
      tags:
      - terminals
      summary: Types into a task's terminal. The text is never stored.
      operationId: type_input
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: task_id
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TerminalInput'
        required: true
      responses:
        '200':
          description: It waits for the program to read it.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TaskRef'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tasks/{task_id}/log:
    get:
      tags:
      - tasks
      summary: Reads a command's log from an offset. Logs outlast a crash.
      operationId: read_log
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: task_id
        in: path
        required: true
        schema:
          type: string
      - name: stream
        in: query
        description: '`stdout` by default.'
        required: false
        schema:
          $ref: '#/components/schemas/OutputStream'
      - name: offset
        in: query
        description: In bytes.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: limit
        in: query
        description: In bytes; 65,536 by default.
        required: false
        schema:
          type: integer
          maximum: 1048576
          minimum: 4
      responses:
        '200':
          description: A stretch of the log.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LogSlice'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tasks/{task_id}/resize:
    post:
      tags:
      - terminals
      summary: Changes the size of a task's terminal.
      operationId: resize_terminal
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: task_id
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TerminalSize'
        required: true
      responses:
        '200':
          description: Whatever is typed next finds the new size.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TaskRef'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tokens:
    post:
      tags:
      - sessions
      summary: Makes a short-lived token that opens this session alone, for a browser.
      operationId: create_token
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/TokenRequest'
              - type: 'null'
      responses:
        '200':
          description: The token, shown this once.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Token'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tool-claims:
    post:
      tags:
      - client tools
      summary: Claims a call of a client tool. Only the first to ask gets 200, and only it should run the call.
      operationId: claim_call
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ClaimRequest'
        required: true
      responses:
        '200':
          description: The call is yours.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CallRef'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/tool-results:
    post:
      tags:
      - client tools
      summary: Answers a call of a client tool. The same answer again is 200; any other to a call that is not pending is 409.
      operationId: answer_call
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ToolResultRequest'
        required: true
      responses:
        '200':
          description: It is journalled.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CallRef'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/turns:
    get:
      tags:
      - turns
      summary: Lists a session's turns, oldest first.
      operationId: list_turns
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      - name: wait_seconds
        in: query
        description: Answer once no turn is in progress, or after this long.
        required: false
        schema:
          type: integer
          format: int64
          maximum: 3600
          minimum: 0
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TurnList'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/turns/{turn_id}:
    get:
      tags:
      - turns
      summary: Reads a turn, with all of its calls.
      operationId: get_turn
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: turn_id
        in: path
        required: true
        schema:
          type: string
      - name: wait_seconds
        in: query
        description: Answer once it has ended, or after this long.
        required: false
        schema:
          type: integer
          format: int64
          maximum: 3600
          minimum: 0
      responses:
        '200':
          description: The turn.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Turn'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/turns/{turn_id}/diff:
    get:
      tags:
      - history
      summary: What a turn changed, by file tools and by commands.
      operationId: turn_diff
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: turn_id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The changes.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Diff'
            text/x-diff:
              schema:
                type: string
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/turns/{turn_id}/revert:
    post:
      tags:
      - history
      summary: Puts back the files that a turn changed. It is 409, and changes nothing, if any has changed since.
      operationId: revert_turn
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      - name: turn_id
        in: path
        required: true
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: A repeat gets the first request's result, also while it runs and after a restart.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: What could not be undone.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Reverted'
        default:
          $ref: '#/components/responses/Refusal'
  /sessions/{id}/workspace:
    get:
      tags:
      - files
      summary: Downloads the whole workspace as a tar, `.git` and ignored files included.
      operationId: download_workspace
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The tar.
          content:
            application/x-tar: {}
        default:
          $ref: '#/components/responses/Refusal'
    put:
      tags:
      - files
      summary: Unpacks a tar, gzipped or not, over the workspace, between turns.
      operationId: upload_workspace
      parameters:
      - name: id
        in: path
        description: The session.
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/x-tar: {}
      responses:
        '200':
          description: What was unpacked.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Imported'
        default:
          $ref: '#/components/responses/Refusal'
  /usage:
    get:
      tags:
      - tenant
      summary: Reads your usage ledger. It holds no payload, and outlives the sessions.
      operationId: get_usage
      parameters:
      - name: from
        in: query
        description: Inclusive, in UTC.
        required: false
        schema:
          type: string
          format: date-time
      - name: to
        in: query
        description: Exclusive, in UTC.
        required: false
        schema:
          type: string
          format: date-time
      - name: session_id
        in: query
        required: false
        schema:
          type: string
      - name: model
        in: query
        required: false
        schema:
          type: string
      - name: limit
        in: query
        description: 100 by default.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/UsageReport'
        default:
          $ref: '#/components/responses/Refusal'
components:
  schemas:
    AgUiContext:
      type: object
      required:
      - description
      - value
      properties:
        description:
          type: string
        value:
          type: string
    AgUiTool:
      type: object
      required:
      - name
      properties:
        name:
          type: string
        description:
          type: string
        parameters:
          type:
          - object
          - 'null'
    AgentId:
      type: string
      examples:
      - agent_7
    AnswerRequest:
      type: object
      required:
      - call_id
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
        answer:
          type: string
          description: What the model reads. With `declined` it is the reason, and may be left out.
        declined:
          type: boolean
          description: Tells the model to go on without an answer.
      additionalProperties: false
    Approval:
      type: object
      description: A call that waits for a person's answer.
      required:
      - request_id
      - tool_call
      - timeout_seconds
      properties:
        request_id:
          type: string
        tool_call:
          $ref: '#/components/schemas/ToolCall'
        timeout_seconds:
          type: integer
          format: int64
          minimum: 0
        preview:
          type:
          - string
          - 'null'
          description: 'For an edit: a unified diff. If the file changes after this was made, the call does not run.'
        covers:
          oneOf:
          - $ref: '#/components/schemas/ScopeCoverage'
            description: What each scope would allow from then on. Absent in a request that an earlier version stored.
          - type: 'null'
    ApprovalList:
      type: object
      required:
      - approvals
      properties:
        approvals:
          type: array
          items:
            $ref: '#/components/schemas/PendingApproval'
        next_cursor:
          type:
          - string
          - 'null'
    ApprovalPolicy:
      type: string
      enum:
      - yolo
      - auto
      - interactive
    ApprovalScope:
      type: string
      enum:
      - once
      - session
      - subcommand
    ApproveRequest:
      type: object
      required:
      - request_id
      - approved
      properties:
        request_id:
          type: string
        approved:
          type: boolean
        feedback:
          type:
          - string
          - 'null'
          description: For the model to read.
        scope:
          $ref: '#/components/schemas/ApprovalScope'
      additionalProperties: false
    Attempt:
      type: object
      required:
      - timestamp
      - session_id
      - agent_id
      - model
      - purpose
      - succeeded
      - usage
      - unreported_tokens
      properties:
        timestamp:
          $ref: '#/components/schemas/Timestamp'
        session_id:
          type: string
        turn_id:
          oneOf:
          - $ref: '#/components/schemas/TurnId'
            description: Null for a compaction that a client asked for.
          - type: 'null'
        agent_id:
          $ref: '#/components/schemas/AgentId'
        model:
          type: string
        purpose:
          type: string
          description: '`step` or `summary`.'
        succeeded:
          type: boolean
        usage:
          $ref: '#/components/schemas/Usage'
        unreported_tokens:
          type: integer
          format: int64
          description: The server's guess at tokens that the provider did not report. Limits count them; `total` does not.
          minimum: 0
    BlockReason:
      type: string
      enum:
      - max_steps
      - repeated_calls
      - budget
      - max_output
      - refusal
      - invalid_output
      - checks_failed
    Budget:
      type: object
      description: What may be spent, children included. A turn that runs out ends as `blocked`, with the reason `budget`.
      properties:
        tokens:
          type:
          - integer
          - 'null'
          format: int64
          description: Input and output together. Checked before each model request.
          default: null
          minimum: 0
        seconds:
          type:
          - integer
          - 'null'
          format: int64
          description: Time spent in turns. Stops whatever is running.
          default: null
          minimum: 0
        cost:
          type:
          - number
          - 'null'
          format: double
          description: In the unit of the operator's prices. Checked before each model request.
          default: null
      additionalProperties: false
    CallCounts:
      type: object
      required:
      - emitted
      - started
      - completed
      properties:
        emitted:
          type: integer
          format: int64
          minimum: 0
        started:
          type: integer
          format: int64
          minimum: 0
        completed:
          type: integer
          format: int64
          minimum: 0
    CallEffect:
      type: object
      required:
      - call_id
      - agent_id
      - tool_name
      - kind
      - state
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
        turn_id:
          oneOf:
          - $ref: '#/components/schemas/TurnId'
            description: Null for a command that a client ran outside any turn.
          - type: 'null'
        agent_id:
          $ref: '#/components/schemas/AgentId'
        tool_name:
          type: string
          description: '`unknown_tool` for a name that the model made up.'
        kind:
          $ref: '#/components/schemas/ToolKind'
        state:
          $ref: '#/components/schemas/CallState'
        reach:
          $ref: '#/components/schemas/Reach'
          description: On each `exec` call that started, and on no other.
    CallId:
      type: string
      examples:
      - call_7
    CallRef:
      type: object
      required:
      - status
      - call_id
      properties:
        status:
          type: string
          description: '`ok`.'
        call_id:
          $ref: '#/components/schemas/CallId'
    CallState:
      type: string
      description: How far a call got.
      enum:
      - emitted
      - completed
      - started
      - unknown
    CancelRequest:
      type: object
      properties:
        turn_id:
          oneOf:
          - $ref: '#/components/schemas/TurnId'
            description: Name it, and a late cancel spares the next turn.
          - type: 'null'
          default: null
      additionalProperties: false
    Change:
      type: string
      enum:
      - added
      - modified
      - deleted
    ChatRequest:
      type: object
      required:
      - id
      - messages
      properties:
        id:
          type: string
          description: A session's id, or else the name of a session that the first message makes.
        messages:
          type: array
          items:
            $ref: '#/components/schemas/UiMessage'
          description: Only the last is read.
        trigger:
          $ref: '#/components/schemas/ChatTrigger'
        candor:
          $ref: '#/components/schemas/FrontendOptions'
    ChatTrigger:
      type: string
      enum:
      - submit-message
      - regenerate-message
    Check:
      type: object
      description: A command that must exit with 0. It runs as a `bash_run` call with no approval, and must be safe to repeat.
      required:
      - command
      - when
      properties:
        command:
          type: string
        when:
          $ref: '#/components/schemas/CheckTime'
        timeout:
          type:
          - integer
          - 'null'
          format: int64
          description: In seconds. By default, that of any command.
          maximum: 86400
          minimum: 1
      additionalProperties: false
    CheckTime:
      type: string
      enum:
      - after_edit
      - before_end
    Checkpoint:
      type: object
      required:
      - checkpoint_id
      - tape_id
      - session_id
      - entry_count
      - window_start
      - created_at
      - files
      properties:
        checkpoint_id:
          $ref: '#/components/schemas/CheckpointId'
        tape_id:
          type: string
          description: The journal's name, which is the session's id.
        session_id:
          type: string
        entry_count:
          type: integer
          format: int64
          description: How many events came before it.
          minimum: 0
        window_start:
          type: integer
          format: int64
          description: How many of those a summary stood in for.
          minimum: 0
        created_at:
          $ref: '#/components/schemas/Timestamp'
        label:
          type:
          - string
          - 'null'
        files:
          type: boolean
          description: Whether it has a snapshot of the files.
    CheckpointId:
      type: string
      examples:
      - checkpoint_7
    CheckpointList:
      type: object
      required:
      - checkpoints
      properties:
        checkpoints:
          type: array
          items:
            $ref: '#/components/schemas/Checkpoint'
        next_cursor:
          type:
          - string
          - 'null'
    CheckpointRequest:
      type: object
      properties:
        label:
          type:
          - string
          - 'null'
          default: null
        files:
          type:
          - boolean
          - 'null'
          description: With `false`, only the history is marked, and no snapshot of the files is taken.
          default: null
      additionalProperties: false
    ClaimRequest:
      type: object
      required:
      - call_id
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
      additionalProperties: false
    ClientTool:
      type: object
      description: A tool that the client runs.
      required:
      - name
      properties:
        name:
          type: string
        description:
          type: string
        parameters:
          type: object
          description: A JSON Schema for an object.
      additionalProperties: false
    Closed:
      type: object
      required:
      - status
      - session_id
      properties:
        status:
          type: string
          description: '`closed`.'
        session_id:
          type: string
    Compacted:
      type: object
      required:
      - left_out
      properties:
        left_out:
          $ref: '#/components/schemas/LeftOut'
    Completion:
      type: string
      enum:
      - completed
      - blocked
    ContinueReason:
      type: string
      description: How a turn lost its last server.
      enum:
      - crash
      - handover
    Decision:
      type: object
      required:
      - status
      - request_id
      - decision
      properties:
        status:
          type: string
          description: '`ok`.'
        request_id:
          type: string
        decision:
          type: string
          description: '`approved` or `denied`.'
    Diff:
      type: object
      required:
      - files
      - patch
      - truncated
      - left_out
      properties:
        files:
          type: array
          items:
            $ref: '#/components/schemas/FileChange'
        patch:
          type: string
          description: 'Its first 4 MiB. With `Accept: text/x-diff` you get it all.'
        truncated:
          type: boolean
        left_out:
          type: array
          items:
            $ref: '#/components/schemas/LeftOutPath'
          description: What snapshots do not hold, and so no diff shows.
    Effects:
      type: object
      description: What may already have happened, worked out from the journal alone.
      required:
      - state
      - retry
      - assistant_output
      - still_running
      - tool_calls
      - calls
      properties:
        state:
          $ref: '#/components/schemas/EffectsState'
        retry:
          $ref: '#/components/schemas/Retry'
        assistant_output:
          type: boolean
          description: Whether the model wrote any text or thinking, voided or not.
        still_running:
          type: boolean
          description: True unless the server knows that no process of this session is alive.
        tool_calls:
          $ref: '#/components/schemas/CallCounts'
        calls:
          type: array
          items:
            $ref: '#/components/schemas/CallEffect'
          description: In an event, at most 100, those in doubt first. The turn's route has them all.
    EffectsState:
      type: string
      description: The first of these that holds. Read a value that you do not know as `unknown`.
      enum:
      - unknown
      - tool_started
      - tool_completed
      - tool_call_emitted
      - assistant_output
      - none
    Event:
      allOf:
      - $ref: '#/components/schemas/EventBody'
      - type: object
        required:
        - session_id
        - agent_id
        - timestamp
        properties:
          session_id:
            type: string
          turn_id:
            oneOf:
            - $ref: '#/components/schemas/TurnId'
              description: Null outside a turn. A child's events carry the root turn's.
            - type: 'null'
          agent_id:
            $ref: '#/components/schemas/AgentId'
          timestamp:
            $ref: '#/components/schemas/Timestamp'
      description: One server-sent event. Ignore the types and fields that you do not know.
    EventBody:
      oneOf:
      - type: object
        description: A prompt waits behind the running turn.
        required:
        - prompt
        - images
        - type
        properties:
          prompt:
            type: string
          images:
            type: array
            items:
              $ref: '#/components/schemas/ImageRef'
          type:
            type: string
            enum:
            - TurnQueued
      - type: object
        description: A turn, or a child's run, begins.
        required:
        - prompt
        - images
        - type
        properties:
          prompt:
            type: string
          images:
            type: array
            items:
              $ref: '#/components/schemas/ImageRef'
          resumed_from:
            oneOf:
            - $ref: '#/components/schemas/TurnId'
              description: The turn that this one carries on from.
            - type: 'null'
          call_id:
            oneOf:
            - $ref: '#/components/schemas/CallId'
              description: 'For a child: its `subagent` call.'
            - type: 'null'
          woken_by:
            oneOf:
            - $ref: '#/components/schemas/TaskId'
              description: The task whose end began the turn, which then has no prompt. Only with `wake_on_task_end`.
            - type: 'null'
          type:
            type: string
            enum:
            - TurnBegin
      - type: object
        description: 'A server has taken over a turn that another began. Only with `on_restart: continue`.'
        required:
        - reason
        - type
        properties:
          reason:
            $ref: '#/components/schemas/ContinueReason'
          type:
            type: string
            enum:
            - TurnContinued
      - type: object
        description: |-
          The turn is going to fail with this code, and no restart will continue it. Only with `on_restart: continue`,
          or for a child that its parent has stopped.
        required:
        - code
        - type
        properties:
          code:
            $ref: '#/components/schemas/FailureCode'
          type:
            type: string
            enum:
            - TurnStopping
      - type: object
        description: A prompt joins the running turn, before its next model request.
        required:
        - prompt
        - images
        - type
        properties:
          prompt:
            type: string
          images:
            type: array
            items:
              $ref: '#/components/schemas/ImageRef'
          type:
            type: string
            enum:
            - PromptSteered
      - type: object
        description: A model request begins or ends.
        required:
        - phase
        - elapsed_seconds
        - tokens_in
        - tokens_out
        - model_name
        - context_percent
        - type
        properties:
          phase:
            $ref: '#/components/schemas/Phase'
          elapsed_seconds:
            type: number
            format: double
          tokens_in:
            type: integer
            format: int64
            description: The turn's so far, children included.
            minimum: 0
          tokens_out:
            type: integer
            format: int64
            minimum: 0
          model_name:
            type: string
          context_percent:
            type: number
            format: double
            description: How full this agent's context window is.
          type:
            type: string
            enum:
            - TurnStatusDelta
      - type: object
        description: Text that the model wrote, and nothing else.
        required:
        - content
        - role
        - type
        properties:
          content:
            type: string
          role:
            $ref: '#/components/schemas/Role'
          type:
            type: string
            enum:
            - StreamDelta
      - type: object
        required:
        - text
        - type
        properties:
          text:
            type: string
          type:
            type: string
            enum:
            - ThinkingDelta
      - type: object
        description: The model has begun a call, or the server one of the session's `checks`.
        required:
        - call_id
        - tool_name
        - type
        properties:
          call_id:
            $ref: '#/components/schemas/CallId'
          tool_name:
            type: string
          check:
            oneOf:
            - $ref: '#/components/schemas/CheckTime'
              description: Present if the call is a check.
            - type: 'null'
          type:
            type: string
            enum:
            - ToolCallOpened
      - type: object
        description: The whole call, once the model's reply is complete.
        required:
        - call_id
        - tool_name
        - arguments
        - type
        properties:
          call_id:
            $ref: '#/components/schemas/CallId'
          tool_name:
            type: string
          arguments:
            type: object
          raw_arguments:
            type:
            - string
            - 'null'
            description: What the model wrote, if that is no JSON object. `arguments` is then empty.
          type:
            type: string
            enum:
            - ToolCallDelta
      - allOf:
        - $ref: '#/components/schemas/Approval'
        - type: object
          required:
          - type
          properties:
            type:
              type: string
              enum:
              - ApprovalRequest
      - type: object
        required:
        - request_id
        - approved
        - scope
        - type
        properties:
          request_id:
            type: string
          approved:
            type: boolean
          feedback:
            type:
            - string
            - 'null'
          scope:
            $ref: '#/components/schemas/ApprovalScope'
          type:
            type: string
            enum:
            - ApprovalResponse
      - type: object
        description: Committed before the tool runs. For a client tool, the signal to claim and run it.
        required:
        - call_id
        - tool_name
        - kind
        - type
        properties:
          call_id:
            $ref: '#/components/schemas/CallId'
          tool_name:
            type: string
          kind:
            $ref: '#/components/schemas/ToolKind'
          type:
            type: string
            enum:
            - ToolStarted
      - allOf:
        - $ref: '#/components/schemas/Question'
        - type: object
          description: Answer it with `POST …/answers`. Its call's `ToolResultDelta` says that it is no longer open.
          required:
          - type
          properties:
            type:
              type: string
              enum:
              - QuestionAsked
        description: Answer it with `POST …/answers`. Its call's `ToolResultDelta` says that it is no longer open.
      - type: object
        description: A client has taken on a call of a client tool.
        required:
        - call_id
        - type
        properties:
          call_id:
            $ref: '#/components/schemas/CallId'
          type:
            type: string
            enum:
            - ToolClaimed
      - type: object
        description: A command's live output, capped.
        required:
        - call_id
        - stream
        - text
        - type
        properties:
          call_id:
            $ref: '#/components/schemas/CallId'
          stream:
            $ref: '#/components/schemas/OutputStream'
          text:
            type: string
          type:
            type: string
            enum:
            - ToolOutputDelta
      - allOf:
        - $ref: '#/components/schemas/ToolResult'
        - type: object
          required:
          - call_id
          - tool_name
          properties:
            call_id:
              $ref: '#/components/schemas/CallId'
            tool_name:
              type: string
        - type: object
          required:
          - type
          properties:
            type:
              type: string
              enum:
              - ToolResultDelta
      - allOf:
        - $ref: '#/components/schemas/Task'
        - type: object
          required:
          - call_id
          properties:
            call_id:
              $ref: '#/components/schemas/CallId'
        - type: object
          description: A command that went on in the background is over.
          required:
          - type
          properties:
            type:
              type: string
              enum:
              - TaskEnded
        description: A command that went on in the background is over.
      - type: object
        description: A model request failed and will be sent again.
        required:
        - attempt
        - delay_ms
        - code
        - discard_after
        - type
        properties:
          attempt:
            type: integer
            format: int32
            description: The attempt that failed, from 1.
            minimum: 0
          delay_ms:
            type: integer
            format: int64
            minimum: 0
          code:
            type: string
            description: |-
              `restart` if the request was lost with its server, and `rate_limit_wait` if it was put off for a rate limit
              that another request met. Neither uses up an attempt.
          discard_after:
            type: integer
            format: int64
            description: This agent's deltas and opened calls with a higher id are void.
            minimum: 0
          type:
            type: string
            enum:
            - ProviderRetry
      - type: object
        description: One of `fallback_models` has taken over for the rest of the turn, children included.
        required:
        - model
        - code
        - type
        properties:
          model:
            type: string
          code:
            type: string
            description: What the model before it last failed with, as in `ProviderRetry`, or `quota`.
          type:
            type: string
            enum:
            - ModelSwitched
      - type: object
        description: Part of the history is left out of model requests from here on. The journal keeps it all.
        required:
        - reason
        - left_out
        - type
        properties:
          reason:
            $ref: '#/components/schemas/TrimReason'
          left_out:
            $ref: '#/components/schemas/LeftOut'
          type:
            type: string
            enum:
            - ContextTrimmed
      - type: object
        description: |-
          The turn goes on without something that it was meant to have. Each is said once in a turn. With the code
          `hook_said`, it is instead what a hook tells the model.
        required:
        - code
        - message
        - type
        properties:
          code:
            type: string
          message:
            type: string
          type:
            type: string
            enum:
            - Notice
      - type: object
        description: A turn, or a child's run, ends without failing.
        required:
        - completion_status
        - effects
        - usage
        - denied_calls
        - type
        properties:
          completion_status:
            $ref: '#/components/schemas/Completion'
          reason:
            oneOf:
            - $ref: '#/components/schemas/BlockReason'
            - type: 'null'
          effects:
            $ref: '#/components/schemas/Effects'
          usage:
            $ref: '#/components/schemas/Usage'
          denied_calls:
            type: integer
            format: int64
            description: How many calls were blocked, denied or left unapproved.
            minimum: 0
          running_tasks:
            type: array
            items:
              $ref: '#/components/schemas/TaskId'
            description: 'The background tasks that run on: the session''s, or for a child its own. Quiet ones are left out.'
          output:
            description: The validated answer, if the prompt had an `output_schema`.
          type:
            type: string
            enum:
            - TurnEnd
      - allOf:
        - $ref: '#/components/schemas/Failure'
        - type: object
          properties:
            provisional:
              type: boolean
              description: The journal cannot be written. The stored ending follows once it can.
        - type: object
          description: The turn failed. Root agent only.
          required:
          - type
          properties:
            type:
              type: string
              enum:
              - Error
        description: The turn failed. Root agent only.
      - type: object
        description: A child's ending, in place of `TurnEnd`.
        required:
        - failure
        - type
        properties:
          failure:
            $ref: '#/components/schemas/Failure'
          type:
            type: string
            enum:
            - SubagentFailed
      - type: object
        required:
        - checkpoint_id
        - type
        properties:
          checkpoint_id:
            $ref: '#/components/schemas/CheckpointId'
          label:
            type:
            - string
            - 'null'
          type:
            type: string
            enum:
            - CheckpointCreated
      - type: object
        required:
        - checkpoint_id
        - files
        - not_undone
        - type
        properties:
          checkpoint_id:
            $ref: '#/components/schemas/CheckpointId'
          files:
            type: boolean
          not_undone:
            type: array
            items:
              $ref: '#/components/schemas/CallEffect'
          type:
            type: string
            enum:
            - HistoryRestored
      - type: object
        description: The files that this turn changed are being put back.
        required:
        - not_undone
        - type
        properties:
          not_undone:
            type: array
            items:
              $ref: '#/components/schemas/CallEffect'
          type:
            type: string
            enum:
            - TurnReverted
      - type: object
        description: What a revert or a restore replaced is being brought back.
        required:
        - undone
        - files
        - conversation
        - type
        properties:
          undone:
            $ref: '#/components/schemas/RevertId'
          files:
            type: boolean
          conversation:
            type: boolean
          type:
            type: string
            enum:
            - RevertUndone
      - type: object
        description: A revert, a restore or an undo has finished with the files.
        required:
        - skipped
        - type
        properties:
          skipped:
            type: array
            items:
              type: string
            description: Files that were left alone.
          error:
            type:
            - string
            - 'null'
            description: Why it stopped short, if it did.
          left_out:
            type: array
            items:
              $ref: '#/components/schemas/LeftOutPath'
            description: What snapshots do not hold, and so was not put back.
          revert_id:
            oneOf:
            - $ref: '#/components/schemas/RevertId'
              description: For `POST …/reverts/{revert_id}/undo`.
            - type: 'null'
          type:
            type: string
            enum:
            - FilesRestored
      - type: object
        description: A client wrote or removed this file while a turn ran, so an undo of that turn leaves it alone.
        required:
        - path
        - type
        properties:
          path:
            type: string
          type:
            type: string
            enum:
            - FileSaved
      - type: object
        required:
        - model
        - approval_policy
        - type
        properties:
          model:
            type: string
          title:
            type:
            - string
            - 'null'
          approval_policy:
            $ref: '#/components/schemas/ApprovalPolicy'
          on_restart:
            oneOf:
            - $ref: '#/components/schemas/OnRestart'
              description: Absent if the session follows the server's default.
            - type: 'null'
          type:
            type: string
            enum:
            - SessionUpdated
      - type: object
        description: The events before this one were copied from another session.
        required:
        - forked_from
        - type
        properties:
          forked_from:
            type: string
          type:
            type: string
            enum:
            - SessionForked
      - type: object
        required:
        - type
        properties:
          type:
            type: string
            enum:
            - SessionClosed
    FailedStage:
      type: object
      required:
      - command
      - exit_code
      - may_have_lost_reader
      properties:
        command:
          type: string
          description: The start of it, as the script has it.
        exit_code:
          type: integer
          format: int32
        may_have_lost_reader:
          type: boolean
          description: A later stage, such as `head`, may have closed the pipe, which some programs take for an error.
    Failure:
      type: object
      description: Why a turn failed, and what may already have happened. It holds no prompt, argument, result or provider text.
      required:
      - code
      - transient
      - error
      - trace_id
      - origin
      - effects
      properties:
        code:
          $ref: '#/components/schemas/FailureCode'
        transient:
          type: boolean
          description: Whether waiting may help, with nothing changed. Whether the prompt is safe to send again is `effects.retry`.
        error:
          type: string
          description: 'The server''s own sentence: the cause, and what to do.'
        trace_id:
          type: string
          description: 32 hex digits, new for each failure. It names the failure record and the log line.
        origin:
          $ref: '#/components/schemas/Origin'
        effects:
          $ref: '#/components/schemas/Effects'
        provider:
          oneOf:
          - $ref: '#/components/schemas/ProviderFailure'
            description: Present where a provider is the cause.
          - type: 'null'
    FailureCode:
      type: string
      enum:
      - tool_fatal
      - provider_unavailable
      - provider_auth
      - provider_quota
      - provider_rejected
      - context_overflow
      - cancelled
      - timed_out
      - interrupted
      - storage_unavailable
      - internal
      - runner_unavailable
    FailureRecord:
      allOf:
      - $ref: '#/components/schemas/Failure'
      - type: object
        required:
        - session_id
        - agent_id
        - timestamp
        - started_at
        - elapsed_ms
        properties:
          session_id:
            type: string
          turn_id:
            oneOf:
            - $ref: '#/components/schemas/TurnId'
            - type: 'null'
          agent_id:
            $ref: '#/components/schemas/AgentId'
          timestamp:
            $ref: '#/components/schemas/Timestamp'
          started_at:
            $ref: '#/components/schemas/Timestamp'
          elapsed_ms:
            type: integer
            format: int64
            minimum: 0
      description: 'A stored failure: the `Error`''s fields, and timings.'
    FileChange:
      type: object
      required:
      - path
      - change
      properties:
        path:
          type: string
        change:
          $ref: '#/components/schemas/Change'
    FileEntry:
      type: object
      description: A name in a folder.
      required:
      - name
      - path
      - kind
      - link
      properties:
        name:
          type: string
          description: Its own name.
        path:
          type: string
          description: Relative to the workspace's root.
        kind:
          $ref: '#/components/schemas/FileKind'
          description: For a link that resolves inside the workspace, its target's kind.
        size:
          type:
          - integer
          - 'null'
          format: int64
          description: A file's size in bytes.
          minimum: 0
        link:
          type: boolean
          description: Whether it is a symbolic link.
    FileKind:
      type: string
      description: What an entry is.
      enum:
      - file
      - folder
      - other
    FileListing:
      type: object
      description: One page of a folder's entries by name, or of a tree's by path.
      required:
      - entries
      properties:
        entries:
          type: array
          items:
            $ref: '#/components/schemas/FileEntry'
          description: Hidden ones too, and ignored ones unless the listing is recursive.
        next_cursor:
          type:
          - string
          - 'null'
          description: Where the next page begins, or null on the last.
        incomplete:
          type: boolean
          description: Whether a recursive listing left out folders that were too deep, too large or not readable.
    FileMatch:
      type: object
      description: A line that matches.
      required:
      - path
      - line
      - text
      properties:
        path:
          type: string
          description: Relative to the workspace's root.
        line:
          type: integer
          format: int64
          description: Counted from 1.
          minimum: 0
        text:
          type: string
          description: The line, or the part of a long one that is around the match.
    FileMatches:
      type: object
      description: One page of matching lines, by path and line.
      required:
      - matches
      - incomplete
      properties:
        matches:
          type: array
          items:
            $ref: '#/components/schemas/FileMatch'
          description: One for each line.
        next_cursor:
          type:
          - string
          - 'null'
          description: Where the next page begins, or null on the last.
        incomplete:
          type: boolean
          description: Whether files were left out because they were too large, too deep, too many or not readable.
    FilesChanged:
      type: object
      description: What has changed in a workspace.
      required:
      - paths
      - overflow
      properties:
        paths:
          type: array
          items:
            type: string
          description: What was made, written, renamed or removed, relative to the workspace's root. A folder stands for all under it.
        overflow:
          type: boolean
          description: Too much has changed, or changes may have been missed, so `paths` is not all. List the files again.
    Fork:
      allOf:
      - $ref: '#/components/schemas/Session'
      - type: object
        required:
        - left_out
        properties:
          left_out:
            type: array
            items:
              $ref: '#/components/schemas/LeftOutPath'
            description: What snapshots do not hold, and so the copy lacks.
    ForkRequest:
      type: object
      properties:
        checkpoint_id:
          oneOf:
          - $ref: '#/components/schemas/CheckpointId'
            description: By default, the session as it is now.
          - type: 'null'
          default: null
      additionalProperties: false
    ForwardedProps:
      type: object
      properties:
        candor:
          $ref: '#/components/schemas/FrontendOptions'
        regenerate:
          type: boolean
          description: Asks for another try at the last message, in place of a replay of its turn.
    FrontendOptions:
      type: object
      description: Candor's own part of a frontend's request.
      properties:
        session:
          $ref: '#/components/schemas/SessionOptions'
          description: Used only by the request that makes the session.
          default:
            repo_path: null
            approval_policy: auto
            approval_timeout_seconds: 120
            model: null
            instructions: null
            title: null
            metadata: {}
            max_steps: 200
            blocked_tools: []
            fatal_tools: []
            client_tools: []
            client_tool_timeout_seconds: 300
            mcp_servers: []
            budget: {}
        if_busy:
          oneOf:
          - $ref: '#/components/schemas/IfBusy'
            description: 'What a new message does to a running turn: `interrupt` (the default), `queue` or `reject`.'
          - type: 'null'
          default: null
        output_schema:
          type:
          - object
          - 'null'
          description: A JSON Schema that the turn's final answer must satisfy.
        budget:
          $ref: '#/components/schemas/Budget'
          description: For the turn.
          default: {}
      additionalProperties: false
    GitOptions:
      type: object
      description: A repository to clone into a new session's workspace.
      required:
      - url
      properties:
        url:
          type: string
          description: '`https://`, `http://` or `file://`, with no credentials in it.'
        ref:
          type:
          - string
          - 'null'
          description: A branch, a tag or a commit. By default, the repository's default branch.
        depth:
          type:
          - integer
          - 'null'
          format: int32
          description: How many commits of history to fetch. By default, all.
          maximum: 1000000
          minimum: 1
        token:
          oneOf:
          - $ref: '#/components/schemas/Secret'
            description: A token, or `USER:TOKEN`. Later `git` commands use it for this host.
          - type: 'null'
      additionalProperties: false
    GitOrigin:
      type: object
      description: The repository that a session was made from.
      required:
      - url
      - has_token
      properties:
        url:
          type: string
        ref:
          type:
          - string
          - 'null'
        depth:
          type:
          - integer
          - 'null'
          format: int32
          minimum: 0
        has_token:
          type: boolean
    GitPatch:
      type: object
      description: Replaces the token of a session that was made with `git`.
      required:
      - token
      properties:
        token:
          oneOf:
          - $ref: '#/components/schemas/Secret'
            description: Null removes it.
          - type: 'null'
      additionalProperties: false
    Health:
      type: object
      required:
      - status
      - sessions
      - version
      properties:
        status:
          type: string
          description: '`ok` or `failed`.'
        sessions:
          type: integer
          format: int64
          description: How many are stored, as last known.
          minimum: 0
        version:
          type: string
        detail:
          type: string
          description: What has failed.
    HostContact:
      type: object
      required:
      - host
      - allowed
      properties:
        host:
          type: string
          description: 'As `allowed_hosts` would list it: with its port, unless that is 80 or 443.'
        allowed:
          type: boolean
    IfBusy:
      type: string
      enum:
      - reject
      - queue
      - steer
      - interrupt
    ImageRef:
      type: object
      description: An image, served at `/sessions/{id}/blobs/{blob_id}`.
      required:
      - blob_id
      - media_type
      properties:
        blob_id:
          type: string
        media_type:
          type: string
    ImageUpload:
      type: object
      required:
      - data
      properties:
        media_type:
          type: string
          description: The content decides; this is only a hint.
        data:
          type: string
          description: PNG, JPEG, GIF or WebP, in base64.
      additionalProperties: false
    Imported:
      type: object
      description: What an archive put in the workspace.
      required:
      - files
      - folders
      - symlinks
      - bytes
      properties:
        files:
          type: integer
          format: int64
          minimum: 0
        folders:
          type: integer
          format: int64
          minimum: 0
        symlinks:
          type: integer
          format: int64
          minimum: 0
        bytes:
          type: integer
          format: int64
          description: The size of the files together.
          minimum: 0
    Key:
      type: object
      description: All that is known of an API key but its hash.
      required:
      - id
      - admin
      - label
      - created_at
      properties:
        id:
          type: string
          description: Safe to show and to log.
        tenant:
          type:
          - string
          - 'null'
        admin:
          type: boolean
        label:
          type: string
        created_at:
          $ref: '#/components/schemas/Timestamp'
        expires_at:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
        revoked_at:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
    KeyList:
      type: object
      required:
      - keys
      properties:
        keys:
          type: array
          items:
            $ref: '#/components/schemas/Key'
        next_cursor:
          type:
          - string
          - 'null'
    KeyRequest:
      type: object
      description: Give either `tenant` or `admin`.
      properties:
        tenant:
          type:
          - string
          - 'null'
          default: null
        admin:
          type: boolean
          default: false
        label:
          type: string
          default: ''
        expires_in_seconds:
          type:
          - integer
          - 'null'
          format: int64
          description: By default, it never expires.
          default: null
          minimum: 0
      additionalProperties: false
    LeftOut:
      type: object
      description: How much a trim left out.
      required:
      - images
      - tool_results
      - messages
      - reasoning
      properties:
        images:
          type: integer
          format: int64
          minimum: 0
        tool_results:
          type: integer
          format: int64
          minimum: 0
        messages:
          type: integer
          format: int64
          description: Replaced by a summary.
          minimum: 0
        by_digest:
          type: boolean
          description: The model wrote no usable summary, so a digest of the transcript stands in.
        reasoning:
          type: integer
          format: int64
          description: Replies whose reasoning the provider would not take back.
          minimum: 0
    LeftOutChange:
      type: string
      description: What the size and times of a path say of it.
      enum:
      - added
      - removed
      - changed
      - unchanged
      - unknown
    LeftOutPath:
      type: object
      description: A file or folder that a snapshot does not hold, so that no diff shows it and no revert puts back its content.
      required:
      - path
      - reason
      - edited
      properties:
        path:
          type: string
        reason:
          $ref: '#/components/schemas/LeftOutReason'
        edited:
          type: boolean
          description: A file tool changed it, or something in it.
        change:
          oneOf:
          - $ref: '#/components/schemas/LeftOutChange'
            description: What happened to it, by any means. Absent where only one snapshot is described.
          - type: 'null'
    LeftOutReason:
      type: string
      description: Why a snapshot does not hold a path.
      enum:
      - ignored
      - too_large
      - unreadable
      - special
      - too_deep
      - git
    ListedModel:
      type: object
      required:
      - id
      - provider
      - default
      properties:
        id:
          type: string
          description: '`PROVIDER/NAME`, as a session''s `model` takes it.'
        provider:
          type: string
        default:
          type: boolean
          description: Whether a session that names no model gets this one.
        context_window:
          type:
          - integer
          - 'null'
          format: int64
          description: Tokens, input and output together. Null if unknown.
          minimum: 0
        max_output_tokens:
          type:
          - integer
          - 'null'
          format: int64
          description: The cap that requests carry. Null leaves it to the provider.
          minimum: 0
        images:
          type:
          - boolean
          - 'null'
          description: Whether it takes images. Null if unknown.
    LogSlice:
      type: object
      description: A stretch of one of a task's logs.
      required:
      - offset
      - text
      - next_offset
      - total_bytes
      properties:
        offset:
          type: integer
          format: int64
          description: Where `text` begins in all that the command printed. Past the offset asked for, if the log's cap dropped that.
          minimum: 0
        text:
          type: string
        next_offset:
          type: integer
          format: int64
          description: Where to read on.
          minimum: 0
        total_bytes:
          type: integer
          format: int64
          description: How many bytes the command has printed to this stream.
          minimum: 0
    McpEntry:
      oneOf:
      - type: string
      - $ref: '#/components/schemas/McpServer'
      description: 'An entry of `mcp_servers`: the name of one of the operator''s servers, or an object.'
    McpServer:
      type: object
      description: With a `command` or a `url`, a server of the session's own. With neither, the operator's server of that name.
      required:
      - name
      properties:
        name:
          type: string
          description: Its tools are called `mcp__NAME__TOOL`.
        required:
          type: boolean
          description: A turn fails if the server cannot be reached. Otherwise it goes on without the server's tools.
        command:
          type:
          - string
          - 'null'
          description: A program that speaks MCP on its standard input and output. It runs as the session's commands do.
        args:
          type: array
          items:
            type: string
          description: No shell reads them.
        env:
          type: object
          description: Variables for the `command` alone. They are secrets.
          additionalProperties:
            $ref: '#/components/schemas/Secret'
          propertyNames:
            type: string
        url:
          type:
          - string
          - 'null'
          description: A streamable HTTP endpoint that the session's commands could reach.
        headers:
          type: object
          description: Sent to the `url`. They are secrets.
          additionalProperties:
            $ref: '#/components/schemas/Secret'
          propertyNames:
            type: string
        timeout_seconds:
          type:
          - integer
          - 'null'
          format: int64
          description: For one call; 120 by default.
          maximum: 600
          minimum: 1
        connect_timeout_seconds:
          type:
          - integer
          - 'null'
          format: int64
          description: For starting or reaching the server, and again for listing its tools; 30 by default.
          maximum: 600
          minimum: 1
      additionalProperties: false
    McpServerView:
      type: object
      description: What a route shows of an entry that is more than a name.
      required:
      - name
      - required
      - args
      - env
      - headers
      properties:
        name:
          type: string
        required:
          type: boolean
        command:
          type:
          - string
          - 'null'
        args:
          type: array
          items:
            type: string
        env:
          type: array
          items:
            type: string
          description: Their names.
        url:
          type:
          - string
          - 'null'
        headers:
          type: array
          items:
            type: string
          description: Their names.
    Message:
      type: object
      description: A prompt, or one reply of the model with its calls.
      required:
      - role
      - turn_id
      - agent_id
      - event_id
      - timestamp
      - content
      - thinking
      - images
      - tool_calls
      properties:
        role:
          $ref: '#/components/schemas/Role'
        turn_id:
          $ref: '#/components/schemas/TurnId'
        agent_id:
          $ref: '#/components/schemas/AgentId'
        event_id:
          type: integer
          format: int64
          description: The id of its first event.
          minimum: 0
        timestamp:
          $ref: '#/components/schemas/Timestamp'
        content:
          type: string
        thinking:
          type: string
        images:
          type: array
          items:
            $ref: '#/components/schemas/ImageRef'
        tool_calls:
          type: array
          items:
            $ref: '#/components/schemas/MessageCall'
    MessageCall:
      type: object
      required:
      - call_id
      - tool_name
      - output
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
        tool_name:
          type: string
        arguments:
          type:
          - object
          - 'null'
          description: Null until the model's reply is complete.
        kind:
          oneOf:
          - $ref: '#/components/schemas/ToolKind'
            description: Null until the call has started.
          - type: 'null'
        output:
          type: string
          description: Live output, until there is a result.
        result:
          oneOf:
          - $ref: '#/components/schemas/ToolResult'
          - type: 'null'
    MessageList:
      type: object
      required:
      - messages
      - last_event_id
      properties:
        messages:
          type: array
          items:
            $ref: '#/components/schemas/Message'
        last_event_id:
          type: integer
          format: int64
          description: 'From the last page, follow the events after this one: nothing is missed or repeated.'
          minimum: 0
        next_cursor:
          type:
          - string
          - 'null'
    ModelList:
      type: object
      required:
      - models
      properties:
        models:
          type: array
          items:
            $ref: '#/components/schemas/ListedModel'
          description: In the order of their ids.
    NewCheckpoint:
      allOf:
      - $ref: '#/components/schemas/Checkpoint'
      - type: object
        required:
        - left_out
        properties:
          left_out:
            type: array
            items:
              $ref: '#/components/schemas/LeftOutPath'
            description: What its snapshot does not hold.
    NewKey:
      allOf:
      - $ref: '#/components/schemas/Key'
      - type: object
        required:
        - key
        properties:
          key:
            type: string
            description: Shown this once.
    OnRestart:
      type: string
      enum:
      - fail
      - continue
    Origin:
      type: object
      description: Where the failure arose.
      required:
      - stage
      - agent_id
      properties:
        stage:
          $ref: '#/components/schemas/Stage'
        agent_id:
          $ref: '#/components/schemas/AgentId'
        call_id:
          oneOf:
          - $ref: '#/components/schemas/CallId'
          - type: 'null'
        tool_name:
          type:
          - string
          - 'null'
          description: '`unknown_tool` for a name that the model made up.'
    Outcome:
      type: string
      enum:
      - completed
      - running
      - unknown
      - not_run
    OutputStream:
      type: string
      enum:
      - stdout
      - stderr
    PendingApproval:
      allOf:
      - $ref: '#/components/schemas/Approval'
      - type: object
        required:
        - agent_id
        - requested_at
        properties:
          turn_id:
            oneOf:
            - $ref: '#/components/schemas/TurnId'
            - type: 'null'
          agent_id:
            $ref: '#/components/schemas/AgentId'
          requested_at:
            $ref: '#/components/schemas/Timestamp'
    PendingQuestion:
      allOf:
      - $ref: '#/components/schemas/Question'
      - type: object
        required:
        - agent_id
        - asked_at
        properties:
          turn_id:
            oneOf:
            - $ref: '#/components/schemas/TurnId'
            - type: 'null'
          agent_id:
            $ref: '#/components/schemas/AgentId'
          asked_at:
            $ref: '#/components/schemas/Timestamp'
    Phase:
      type: string
      enum:
      - thinking
      - replied
      - faulted
      - compacting
    Preview:
      type: object
      description: A link to one of a session's ports, without its URL.
      required:
      - preview_id
      - port
      - expires_at
      properties:
        preview_id:
          type: string
        port:
          type: integer
          format: int32
          minimum: 0
        expires_at:
          $ref: '#/components/schemas/Timestamp'
    PreviewLink:
      allOf:
      - $ref: '#/components/schemas/Preview'
      - type: object
        required:
        - url
        properties:
          url:
            type: string
            description: Whoever has it can use the port.
    PreviewList:
      type: object
      required:
      - previews
      properties:
        previews:
          type: array
          items:
            $ref: '#/components/schemas/Preview'
        next_cursor:
          type:
          - string
          - 'null'
    PreviewRequest:
      type: object
      description: Asks for a link to one of a session's ports.
      required:
      - port
      properties:
        port:
          type: integer
          format: int32
          description: On the session's own loopback. Nothing has to listen there yet.
          maximum: 65535
          minimum: 1
        expires_in_seconds:
          type:
          - integer
          - 'null'
          format: int64
          description: An hour by default.
          maximum: 604800
          minimum: 1
      additionalProperties: false
    Problem:
      type: object
      description: Why a request was refused. It has changed nothing.
      required:
      - status
      - code
      - detail
      properties:
        status:
          type: integer
          format: int32
          minimum: 0
        code:
          type: string
          description: For programs.
        detail:
          type: string
          description: 'For people: the field, and the fix.'
    Process:
      type: object
      required:
      - pid
      - command
      properties:
        pid:
          type: integer
          format: int32
          minimum: 0
        command:
          type: string
          description: The start of its command line.
    PromptRequest:
      type: object
      properties:
        prompt:
          type: string
          description: Required, here or as `?prompt=`.
          default: ''
        images:
          type: array
          items:
            $ref: '#/components/schemas/ImageUpload'
          default: []
        stream:
          type:
          - boolean
          - 'null'
          description: With `false`, the reply is the finished turn as JSON.
          default: null
        if_busy:
          $ref: '#/components/schemas/IfBusy'
          default: reject
        output_schema:
          type:
          - object
          - 'null'
          description: A JSON Schema that the final answer must satisfy. The turn's `output` then holds it.
        budget:
          $ref: '#/components/schemas/Budget'
          description: For this turn.
          default: {}
      additionalProperties: false
    ProviderFailure:
      type: object
      required:
      - attempts
      properties:
        status:
          type:
          - integer
          - 'null'
          format: int32
          description: The HTTP status of the last attempt, if it got that far.
          minimum: 0
        attempts:
          type: integer
          format: int32
          minimum: 0
        request_id:
          type:
          - string
          - 'null'
    ProviderKey:
      type: object
      required:
      - api_key
      properties:
        api_key:
          type: string
      additionalProperties: false
    ProviderKeyList:
      type: object
      required:
      - provider_keys
      properties:
        provider_keys:
          type: array
          items:
            $ref: '#/components/schemas/StoredProviderKey'
    Question:
      type: object
      description: A call of `ask_user`, which waits for a person's answer.
      required:
      - call_id
      - question
      - options
      - timeout_seconds
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
        question:
          type: string
        options:
          type: array
          items:
            type: string
          description: Answers that the model suggests. Any other is taken too.
        timeout_seconds:
          type: integer
          format: int64
          minimum: 0
    Reach:
      type: string
      description: Where a command may have had effects. Read a value that you do not know as `unknown`.
      enum:
      - workspace
      - outside
      - unknown
    Readiness:
      type: object
      required:
      - status
      - checks
      properties:
        status:
          type: string
          description: '`ready` or `not_ready`.'
        checks:
          type: object
          description: Each is `ok` or `failed`. `candor doctor` says how to mend one.
          additionalProperties:
            type: string
          propertyNames:
            type: string
    Redirected:
      type: object
      required:
      - path
      - tail
      properties:
        path:
          type: string
        tail:
          type: string
    RestoreRequest:
      type: object
      properties:
        files:
          type: boolean
          description: Also put the files back as they were.
          default: false
      additionalProperties: false
    Restored:
      allOf:
      - $ref: '#/components/schemas/Reverted'
      - type: object
        required:
        - status
        - session_id
        - checkpoint_id
        properties:
          status:
            type: string
            description: '`restored`.'
          session_id:
            type: string
          checkpoint_id:
            $ref: '#/components/schemas/CheckpointId'
    ResumeEntry:
      type: object
      required:
      - interruptId
      - status
      properties:
        interruptId:
          type: string
        status:
          $ref: '#/components/schemas/ResumeStatus'
        payload:
          oneOf:
          - $ref: '#/components/schemas/ResumePayload'
          - type: 'null'
    ResumePayload:
      type: object
      description: 'It refuses what it does not know: edited arguments must not be taken for permission to run the original ones.'
      properties:
        approved:
          type:
          - boolean
          - 'null'
          description: For an approval.
        answer:
          type:
          - string
          - 'null'
          description: For a question.
        feedback:
          type:
          - string
          - 'null'
        scope:
          $ref: '#/components/schemas/ApprovalScope'
      additionalProperties: false
    ResumeRequest:
      type: object
      properties:
        stream:
          type:
          - boolean
          - 'null'
          default: null
        budget:
          oneOf:
          - $ref: '#/components/schemas/Budget'
            description: For the new turn. By default, the same again as the turn that it carries on from had.
          - type: 'null'
          default: null
      additionalProperties: false
    ResumeStatus:
      type: string
      enum:
      - resolved
      - cancelled
    Retry:
      type: string
      description: Whether the same prompt may be sent again. Read a value that you do not know as `unsafe`.
      enum:
      - safe
      - repeats_output
      - unsafe
    RevertId:
      type: string
      examples:
      - revert_7
    RevertUndone:
      allOf:
      - $ref: '#/components/schemas/Reverted'
      - type: object
        required:
        - conversation
        properties:
          conversation:
            type: boolean
            description: Whether the conversation that a restore replaced is back too. It is, unless the session has gone on since.
    Reverted:
      type: object
      required:
      - revert_id
      - not_undone
      - skipped
      - left_out
      properties:
        revert_id:
          $ref: '#/components/schemas/RevertId'
          description: For `POST …/reverts/{revert_id}/undo`, which brings back what this replaced.
        not_undone:
          type: array
          items:
            $ref: '#/components/schemas/CallEffect'
          description: The commands and external calls that started. What they did beyond the workspace's files stands.
        skipped:
          type: array
          items:
            type: string
          description: |-
            Files that were left alone: a client saved them during the turn, they changed at the last moment, or they may be
            the only copy of something that snapshots do not hold.
        left_out:
          type: array
          items:
            $ref: '#/components/schemas/LeftOutPath'
          description: What snapshots do not hold, and so was not put back.
    Role:
      type: string
      enum:
      - user
      - assistant
    RuleAction:
      type: string
      enum:
      - allow
      - ask
      - deny
    RunAgentInput:
      type: object
      required:
      - threadId
      - runId
      - messages
      properties:
        threadId:
          type: string
          description: A session's id, or else the name of a session that the first message makes.
        runId:
          type: string
        messages:
          type: array
          items:
            type: object
          description: All that the client shows. Only the latest is acted on, but a `MESSAGES_SNAPSHOT` gives the rest back.
        tools:
          type: array
          items:
            $ref: '#/components/schemas/AgUiTool'
          description: They become the `client_tools` of a new session. A run is handed calls only of the tools that it lists.
        context:
          type: array
          items:
            $ref: '#/components/schemas/AgUiContext'
          description: Added to the prompt.
        forwardedProps:
          $ref: '#/components/schemas/ForwardedProps'
        resume:
          type: array
          items:
            $ref: '#/components/schemas/ResumeEntry'
          description: The answer to the interrupt that ended the last run.
    ScopeCoverage:
      type: object
      description: What an approval would allow from then on, by its scope, in words for a person. Null where that is nothing.
      properties:
        session:
          type:
          - string
          - 'null'
        subcommand:
          type:
          - string
          - 'null'
    Secret:
      type: string
      description: A value that is stored encrypted, is returned by no route, and is masked in output.
    Session:
      type: object
      required:
      - id
      - session_id
      - workspace
      - managed
      - created_at
      - last_activity
      - turn_in_progress
      - pending_approval
      - last_event_id
      - model
      - metadata
      - approval_policy
      - approval_timeout_seconds
      - max_steps
      - blocked_tools
      - fatal_tools
      - client_tools
      - mcp_servers
      - budget
      properties:
        id:
          type: string
        session_id:
          type: string
          description: The same as `id`.
        workspace:
          type: string
          description: A path on the server, or on the session's runner.
        managed:
          type: boolean
          description: Whether the server made the workspace, and will erase it with the session.
        created_at:
          $ref: '#/components/schemas/Timestamp'
        last_activity:
          $ref: '#/components/schemas/Timestamp'
        turn_in_progress:
          type: boolean
        pending_approval:
          type: boolean
        last_event_id:
          type: integer
          format: int64
          minimum: 0
        model:
          type: string
        fallback_models:
          type: array
          items:
            type: string
          description: The session's own list, or else the server's.
        title:
          type:
          - string
          - 'null'
        metadata:
          type: object
        approval_policy:
          $ref: '#/components/schemas/ApprovalPolicy'
        rules:
          type: array
          items:
            $ref: '#/components/schemas/ToolRule'
        read_only:
          type: boolean
        approval_timeout_seconds:
          type: integer
          format: int64
          minimum: 0
        max_steps:
          type: integer
          format: int32
          minimum: 0
        wake_on_task_end:
          type: boolean
        blocked_tools:
          type: array
          items:
            type: string
        fatal_tools:
          type: array
          items:
            type: string
        client_tools:
          type: array
          items:
            type: string
          description: Their names.
        mcp_servers:
          type: array
          items:
            type: string
          description: Their names, whether they are the operator's or the session's own.
        mcp_details:
          type: array
          items:
            $ref: '#/components/schemas/McpServerView'
          description: Those of them that are its own, or are required.
        checks:
          type: array
          items:
            $ref: '#/components/schemas/Check'
        ask_user:
          type: boolean
        web_fetch:
          type: boolean
        pending_questions:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/PendingQuestion'
          description: The questions that wait for an answer, children's included. Only from `GET /sessions/{id}`, and with `ask_user`.
        budget:
          $ref: '#/components/schemas/Budget'
        on_restart:
          $ref: '#/components/schemas/OnRestart'
          description: The session's own choice, or else the server's.
        runner:
          type:
          - string
          - 'null'
          description: Absent if the workspace is on the server.
        git:
          oneOf:
          - $ref: '#/components/schemas/GitOrigin'
            description: Absent unless the session was made from a repository.
          - type: 'null'
        env:
          type: object
          additionalProperties:
            type: string
          propertyNames:
            type: string
        secrets:
          type: array
          items:
            type: string
          description: Their names.
    SessionList:
      type: object
      required:
      - sessions
      properties:
        sessions:
          type: array
          items:
            $ref: '#/components/schemas/Session'
        next_cursor:
          type:
          - string
          - 'null'
    SessionOptions:
      type: object
      description: How a session behaves.
      properties:
        repo_path:
          type:
          - string
          - 'null'
          description: A folder on the server. By default, a new and empty workspace that the server manages.
          default: null
        approval_policy:
          $ref: '#/components/schemas/ApprovalPolicy'
          default: auto
        rules:
          type: array
          items:
            $ref: '#/components/schemas/ToolRule'
          description: Ahead of `approval_policy`. In any order, `deny` beats `ask` beats `allow`.
          default: []
          maxItems: 128
        read_only:
          type: boolean
          description: Only calls of the kind `read` run.
          default: false
        approval_timeout_seconds:
          type: integer
          format: int64
          description: At most a day, or 30 days if `on_restart` is `continue`.
          default: 120
          maximum: 2592000
          minimum: 1
        model:
          type:
          - string
          - 'null'
          description: '`PROVIDER/NAME`. By default, the server''s.'
          default: null
        fallback_models:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Each takes over for the rest of a turn when the one before is unavailable or out of credit. By default, the server's.
          default: null
          maxItems: 8
        instructions:
          type:
          - string
          - 'null'
          description: Added to the system prompt.
          default: null
        title:
          type:
          - string
          - 'null'
          default: null
        metadata:
          type: object
          description: Yours; the server only keeps it.
        max_steps:
          type: integer
          format: int32
          description: Model replies per turn, and per run of a child.
          default: 200
          maximum: 10000
          minimum: 1
        wake_on_task_end:
          type: boolean
          description: A background task that ends while the session is idle starts a turn, unless the last one failed.
          default: false
        blocked_tools:
          type: array
          items:
            type: string
          description: Never run, whatever the policy or an approval says.
          default: []
        fatal_tools:
          type: array
          items:
            type: string
          description: Once a call of one of these has started, its failure ends the turn.
          default: []
        client_tools:
          type: array
          items:
            $ref: '#/components/schemas/ClientTool'
          default: []
        client_tool_timeout_seconds:
          type: integer
          format: int64
          description: How long a client has to answer a call of a client tool. The same bound as for an approval.
          default: 300
          maximum: 2592000
          minimum: 1
        mcp_servers:
          type: array
          items:
            $ref: '#/components/schemas/McpEntry'
          description: 'The MCP servers to use: the operator''s, and the session''s own.'
          default: []
        checks:
          type: array
          items:
            $ref: '#/components/schemas/Check'
          description: Commands that the server runs after edits, or before a turn that changed something may be `completed`.
          default: []
          maxItems: 16
        ask_user:
          type: boolean
          description: Offers the tool `ask_user`. A question waits as long as an approval does.
          default: false
        web_fetch:
          type: boolean
          description: Offers the tool `web_fetch`, which reaches the hosts that commands can.
          default: false
        budget:
          $ref: '#/components/schemas/Budget'
          description: For all of the session's turns together.
          default: {}
        on_restart:
          oneOf:
          - $ref: '#/components/schemas/OnRestart'
            description: What becomes of a turn whose server stops, crashes or loses its lease. By default, as `cluster.on_restart` says.
          - type: 'null'
          default: null
        runner:
          type:
          - string
          - 'null'
          description: The runner that holds the workspace and runs the commands. By default the server's, unless there is a `repo_path`.
          default: null
        git:
          oneOf:
          - $ref: '#/components/schemas/GitOptions'
            description: A repository to clone into the workspace. Not with `repo_path`.
          - type: 'null'
          default: null
        env:
          type: object
          description: Variables that every command gets.
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
        secrets:
          type: object
          description: As `env`, but stored encrypted, returned by no route, and masked in output.
          default: {}
          additionalProperties:
            $ref: '#/components/schemas/Secret'
          propertyNames:
            type: string
      additionalProperties: false
    SessionPatch:
      type: object
      description: |-
        What is left out stays as it is. While a turn runs, only `title`, `metadata`, `approval_policy`, `rules` and
        `read_only` can be changed.
      properties:
        model:
          type:
          - string
          - 'null'
          default: null
        fallback_models:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Replaces the session's list. With an empty one, no model takes over.
          default: null
          maxItems: 8
        title:
          type:
          - string
          - 'null'
          default: null
        metadata:
          type:
          - object
          - 'null'
          description: Replaces the session's metadata.
        approval_policy:
          oneOf:
          - $ref: '#/components/schemas/ApprovalPolicy'
            description: In a running turn, it applies to each call that has neither started nor asked for approval.
          - type: 'null'
          default: null
        rules:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/ToolRule'
          description: Replaces the session's rules. In a running turn, they apply to each call that has not started.
          default: null
          maxItems: 128
        read_only:
          type:
          - boolean
          - 'null'
          description: In a running turn, it applies to each call that has not started.
          default: null
        budget:
          oneOf:
          - $ref: '#/components/schemas/Budget'
            description: Replaces the session's budget.
          - type: 'null'
          default: null
        on_restart:
          oneOf:
          - $ref: '#/components/schemas/OnRestart'
          - type: 'null'
          default: null
        checks:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/Check'
          description: Replaces the session's list.
          default: null
          maxItems: 16
        ask_user:
          type:
          - boolean
          - 'null'
          default: null
        web_fetch:
          type:
          - boolean
          - 'null'
          default: null
        env:
          type: object
          description: Sets these names, and removes those that are null.
          default: {}
          additionalProperties:
            type:
            - string
            - 'null'
          propertyNames:
            type: string
        secrets:
          type: object
          description: Sets these names, and removes those that are null. A former value stays masked.
          default: {}
          additionalProperties:
            type:
            - string
            - 'null'
          propertyNames:
            type: string
        git:
          oneOf:
          - $ref: '#/components/schemas/GitPatch'
          - type: 'null'
          default: null
        mcp_servers:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/McpEntry'
          description: Replaces the session's list, with all of its `env` and `headers`.
          default: null
      additionalProperties: false
    Stage:
      type: string
      description: A stage of the turn pipeline.
      enum:
      - resolve_session
      - load_state
      - build_context
      - run_model
      - run_tools
      - save_state
      - dispatch
    StoredProviderKey:
      type: object
      required:
      - provider
      - updated_at
      properties:
        provider:
          type: string
        updated_at:
          $ref: '#/components/schemas/Timestamp'
    Task:
      type: object
      description: 'A command: how it stands, and what it has printed.'
      required:
      - task_id
      - status
      - stdout
      - stderr
      - elapsed_ms
      properties:
        task_id:
          $ref: '#/components/schemas/TaskId'
        status:
          $ref: '#/components/schemas/TaskStatus'
        exit_code:
          type:
          - integer
          - 'null'
          format: int32
          description: The shell's own. A failure anywhere in a pipeline counts, unless that ends in a test.
        signal:
          type:
          - integer
          - 'null'
          format: int32
        stdout:
          type: string
          description: Head and tail, if it is long.
        stderr:
          type: string
          description: Head and tail, if it is long.
        output:
          type:
          - string
          - 'null'
          description: |-
            Both streams as the model reads them: in order, without escape codes, and head and tail if that is long. Left out
            where it is just `stdout` followed by `stderr`.
        elapsed_ms:
          type: integer
          format: int64
          minimum: 0
        failed_stages:
          type: array
          items:
            $ref: '#/components/schemas/FailedStage'
          description: 'Once it has exited: the first 8 stages of its pipelines that failed, whether or not that decided `exit_code`.'
        redirected:
          type: array
          items:
            $ref: '#/components/schemas/Redirected'
          description: The end of each file that the command sends its output to.
        redirect_not_found:
          type: boolean
          description: 'Once it has ended: its script sends output to a file that could not be determined, or is not there.'
        silent_ms:
          type:
          - integer
          - 'null'
          format: int64
          description: 'While it runs: how long since it last printed.'
          minimum: 0
        processes:
          type: array
          items:
            $ref: '#/components/schemas/Process'
          description: Which of its processes are alive, or once it has ended, which outlived its shell.
        may_have_survivors:
          type: boolean
          description: It was killed on a host that cannot find every process, such as macOS, so a daemon of its may still run.
        hosts:
          type: array
          items:
            $ref: '#/components/schemas/HostContact'
          description: 'What its sandbox asked the proxy for while it ran: at most 32 hosts that were allowed, and 32 that were not.'
        reach:
          $ref: '#/components/schemas/Reach'
          description: Left out while it is `unknown`.
        tty:
          type: boolean
          description: It has a terminal, all of whose output is in `stdout`.
    TaskId:
      type: string
      examples:
      - task_7
    TaskList:
      type: object
      required:
      - tasks
      properties:
        tasks:
          type: array
          items:
            $ref: '#/components/schemas/Task'
        next_cursor:
          type:
          - string
          - 'null'
    TaskRef:
      type: object
      required:
      - status
      - task_id
      properties:
        status:
          type: string
          description: '`ok`.'
        task_id:
          $ref: '#/components/schemas/TaskId'
    TaskRequest:
      type: object
      description: A command of the client's own. It runs in the background, outside any turn.
      required:
      - command
      properties:
        command:
          type: string
        timeout:
          type:
          - integer
          - 'null'
          format: int64
          description: Seconds.
          minimum: 0
        cwd:
          type:
          - string
          - 'null'
          description: A folder inside the workspace.
        env:
          type: object
          description: Only the names are journalled, and told to the model.
          additionalProperties:
            type: string
          propertyNames:
            type: string
        tty:
          type: boolean
          description: Runs it on a terminal, which clients can type into and attach to.
        cols:
          type:
          - integer
          - 'null'
          format: int32
          description: The terminal's width; 80 by default.
          maximum: 2000
          minimum: 1
        rows:
          type:
          - integer
          - 'null'
          format: int32
          description: The terminal's height; 24 by default.
          maximum: 2000
          minimum: 1
        quiet:
          type: boolean
          description: The model is not told of it.
      additionalProperties: false
    TaskStatus:
      type: string
      enum:
      - running
      - exited
      - timed_out
      - stopped
      - lost
    TenantAccount:
      type: object
      required:
      - name
      - created_at
      - policy
      properties:
        name:
          type: string
        created_at:
          $ref: '#/components/schemas/Timestamp'
        policy:
          $ref: '#/components/schemas/TenantPolicy'
    TenantLimits:
      type: object
      description: Over a limit, the reply is 429 with `Retry-After`.
      properties:
        requests_per_minute:
          type: integer
          format: int32
          description: On each node.
          default: 6000
          minimum: 0
        sessions:
          type: integer
          format: int64
          default: 10000
          minimum: 0
        running_turns:
          type: integer
          format: int64
          description: Sessions with a turn in progress.
          default: 64
          minimum: 0
        streams:
          type: integer
          format: int32
          description: On each node.
          default: 256
          minimum: 0
        tokens_per_day:
          type:
          - integer
          - 'null'
          format: int64
          description: Input and output, in any 24 hours.
          default: null
          minimum: 0
      additionalProperties: false
    TenantList:
      type: object
      required:
      - tenants
      properties:
        tenants:
          type: array
          items:
            $ref: '#/components/schemas/TenantAccount'
        next_cursor:
          type:
          - string
          - 'null'
    TenantPolicy:
      type: object
      properties:
        models:
          type:
          - array
          - 'null'
          items:
            type: string
          description: '`PROVIDER/NAME`, or `PROVIDER/*`. By default, only the server''s own model.'
          default: null
        folders:
          type: array
          items:
            type: string
          description: 'What `repo_path` may be: a folder, or `FOLDER/*` for each folder directly inside one.'
          default: []
        mcp_servers:
          type: array
          items:
            type: string
          description: These run outside the sandbox, with the operator's rights.
          default: []
        network:
          type: boolean
          description: Whether its commands can reach the network.
          default: false
        allowed_hosts:
          type: array
          items:
            type: string
          description: 'The only hosts that its commands can reach, through a proxy: `host`, `*.domain` or `host:port`. Not with `network`.'
          default: []
          maxItems: 256
        own_keys_only:
          type: boolean
          description: Never use the operator's provider keys, even before the tenant has stored one of its own.
          default: false
        limits:
          $ref: '#/components/schemas/TenantLimits'
          default:
            requests_per_minute: 6000
            sessions: 10000
            running_turns: 64
            streams: 256
            tokens_per_day: null
        runners:
          type: array
          items:
            type: string
          description: The runners that its sessions may name, besides the server's default.
          default: []
        webhooks:
          type: array
          items:
            $ref: '#/components/schemas/Webhook'
          description: URLs that are told of its sessions' events.
          default: []
          maxItems: 8
      additionalProperties: false
    TerminalEvent:
      oneOf:
      - type: object
        description: The next binary byte has this offset. It comes first, and again after any gap.
        required:
        - offset
        - printed
        - type
        properties:
          offset:
            type: integer
            format: int64
            minimum: 0
          printed:
            type: integer
            format: int64
            description: How many bytes the terminal has printed so far. Those before this offset are a replay.
            minimum: 0
          type:
            type: string
            enum:
            - output
      - type: object
        description: It follows the last byte.
        required:
        - task
        - type
        properties:
          task:
            $ref: '#/components/schemas/Task'
          type:
            type: string
            enum:
            - ended
      - type: object
        description: A frame was refused, or the socket is about to close early.
        required:
        - code
        - detail
        - type
        properties:
          code:
            type: string
          detail:
            type: string
          type:
            type: string
            enum:
            - error
      description: A text frame to a client that is attached to a terminal.
    TerminalInput:
      type: object
      description: It has no `Debug`, since it may be a password.
      required:
      - text
      properties:
        text:
          type: string
          description: 'As a keyboard sends it: `\n` or `\r` is Enter, and `\u0003` is Ctrl-C.'
      additionalProperties: false
    TerminalRequest:
      oneOf:
      - type: object
        required:
        - cols
        - rows
        - type
        properties:
          cols:
            type: integer
            format: int32
            minimum: 0
          rows:
            type: integer
            format: int32
            minimum: 0
          type:
            type: string
            enum:
            - resize
      description: A text frame from a client that is attached to a terminal.
    TerminalSize:
      type: object
      description: In characters.
      required:
      - cols
      - rows
      properties:
        cols:
          type: integer
          format: int32
          maximum: 2000
          minimum: 1
        rows:
          type: integer
          format: int32
          maximum: 2000
          minimum: 1
      additionalProperties: false
    Timestamp:
      type: string
      format: date-time
    Token:
      type: object
      required:
      - token
      - expires_at
      - read_only
      properties:
        token:
          type: string
          description: Send it as a key, or as `?token=`.
        expires_at:
          $ref: '#/components/schemas/Timestamp'
        read_only:
          type: boolean
    TokenRequest:
      type: object
      properties:
        expires_in_seconds:
          type:
          - integer
          - 'null'
          format: int64
          description: An hour by default.
          maximum: 86400
          minimum: 1
        read_only:
          type:
          - boolean
          - 'null'
          description: 'The token can only look: whatever could change something is 403.'
      additionalProperties: false
    ToolCall:
      type: object
      required:
      - call_id
      - tool_name
      - arguments
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
        tool_name:
          type: string
        arguments:
          type: object
          description: Exactly what will run.
    ToolKind:
      type: string
      description: What a tool can change.
      enum:
      - read
      - write
      - exec
      - external
    ToolResult:
      type: object
      required:
      - is_error
      - display_result
      - outcome
      - images
      properties:
        is_error:
          type: boolean
        display_result:
          type: string
          description: What the model reads.
        result:
          type:
          - object
          - 'null'
        outcome:
          $ref: '#/components/schemas/Outcome'
        images:
          type: array
          items:
            $ref: '#/components/schemas/ImageRef'
    ToolResultRequest:
      type: object
      required:
      - call_id
      - content
      properties:
        call_id:
          $ref: '#/components/schemas/CallId'
        content:
          type: string
          description: What the model reads.
        is_error:
          type: boolean
        fatal:
          type: boolean
          description: Ends the turn as `tool_fatal`.
      additionalProperties: false
    ToolRule:
      type: object
      description: Allows, asks about or denies the calls that it matches, ahead of `approval_policy`.
      required:
      - tool
      - action
      properties:
        tool:
          type: string
          description: A glob for the tool's name.
        command:
          type:
          - string
          - 'null'
          description: 'For `bash_run`: a glob for one command of a script, such as `git push *`.'
        path:
          type:
          - string
          - 'null'
          description: 'For the file tools: a glob for a path in the workspace, as in `.gitignore`.'
        action:
          $ref: '#/components/schemas/RuleAction'
      additionalProperties: false
    TrimReason:
      type: string
      enum:
      - tokens
      - images
      - bytes
    Turn:
      type: object
      required:
      - turn_id
      - status
      - prompt
      - text
      - usage
      - effects
      - created_at
      properties:
        turn_id:
          $ref: '#/components/schemas/TurnId'
        status:
          $ref: '#/components/schemas/TurnStatus'
        reason:
          oneOf:
          - $ref: '#/components/schemas/BlockReason'
            description: Why it is `blocked`.
          - type: 'null'
        prompt:
          type: string
        text:
          type: string
          description: What the root agent wrote, voided attempts left out.
        final_text:
          type: string
          description: Its last reply alone.
        output:
          description: The validated answer, if the prompt had an `output_schema`.
        usage:
          $ref: '#/components/schemas/Usage'
          description: Children, retries and summaries included.
        cost:
          type:
          - number
          - 'null'
          format: double
          description: Where the operator has configured prices.
        effects:
          $ref: '#/components/schemas/Effects'
        failure:
          oneOf:
          - $ref: '#/components/schemas/Failure'
          - type: 'null'
        resumed_from:
          oneOf:
          - $ref: '#/components/schemas/TurnId'
          - type: 'null'
        woken_by:
          oneOf:
          - $ref: '#/components/schemas/TaskId'
            description: The task whose end began it. Only with `wake_on_task_end`.
          - type: 'null'
        created_at:
          $ref: '#/components/schemas/Timestamp'
        ended_at:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
    TurnId:
      type: string
      examples:
      - turn_7
    TurnList:
      type: object
      required:
      - turns
      properties:
        turns:
          type: array
          items:
            $ref: '#/components/schemas/Turn'
        next_cursor:
          type:
          - string
          - 'null'
    TurnRef:
      type: object
      properties:
        turn_id:
          oneOf:
          - $ref: '#/components/schemas/TurnId'
          - type: 'null'
    TurnStatus:
      type: string
      enum:
      - queued
      - running
      - completed
      - blocked
      - failed
    UiApproval:
      type: object
      required:
      - id
      properties:
        id:
          type: string
        approved:
          type:
          - boolean
          - 'null'
        reason:
          type:
          - string
          - 'null'
    UiMessage:
      type: object
      required:
      - id
      - role
      - parts
      properties:
        id:
          type: string
        role:
          type: string
        parts:
          type: array
          items:
            $ref: '#/components/schemas/UiPart'
    UiPart:
      type: object
      required:
      - type
      properties:
        type:
          type: string
        text:
          type:
          - string
          - 'null'
        url:
          type:
          - string
          - 'null'
        toolCallId:
          type:
          - string
          - 'null'
        state:
          type:
          - string
          - 'null'
        providerExecuted:
          type:
          - boolean
          - 'null'
        toolMetadata: {}
        output: {}
        errorText:
          type:
          - string
          - 'null'
        approval:
          oneOf:
          - $ref: '#/components/schemas/UiApproval'
          - type: 'null'
    UndoRequest:
      type: object
      properties:
        force:
          type: boolean
          description: Replaces files that have changed since, too. They are kept, so this can be undone in turn.
      additionalProperties: false
    Usage:
      type: object
      description: Tokens, as providers report them.
      required:
      - input_tokens
      - output_tokens
      - cache_read_tokens
      - cache_write_tokens
      properties:
        input_tokens:
          type: integer
          format: int64
          description: Includes the cached tokens.
          minimum: 0
        output_tokens:
          type: integer
          format: int64
          description: Includes reasoning.
          minimum: 0
        cache_read_tokens:
          type: integer
          format: int64
          minimum: 0
        cache_write_tokens:
          type: integer
          format: int64
          minimum: 0
    UsageReport:
      type: object
      required:
      - attempts
      - total
      properties:
        attempts:
          type: array
          items:
            $ref: '#/components/schemas/Attempt'
          description: One for each request to a provider, oldest first.
        total:
          $ref: '#/components/schemas/Usage'
          description: Of all pages.
        next_cursor:
          type:
          - string
          - 'null'
    WatchEvent:
      oneOf:
      - $ref: '#/components/schemas/WatchReady'
      - $ref: '#/components/schemas/FilesChanged'
      description: The data of the event `ready` or `changed`.
    WatchReady:
      type: object
      additionalProperties: false
    Webhook:
      type: object
      description: A URL that is told of a tenant's events.
      required:
      - url
      properties:
        url:
          type: string
          description: '`http` or `https`. A host name must resolve to public addresses only.'
        secret:
          type:
          - string
          - 'null'
          description: '`whsec_` and 24 to 64 bytes in base64. It is never returned. Leave it out to keep the one stored for this `url`.'
          writeOnly: true
        events:
          type: array
          items:
            $ref: '#/components/schemas/WebhookEvent'
          description: By default `TurnEnd`, `Error`, `ApprovalRequest` and `QuestionAsked`.
      additionalProperties: false
    WebhookEvent:
      type: string
      description: The events that a receiver can ask for. A turn's beginning and ending are the root agent's.
      enum:
      - TurnBegin
      - TurnEnd
      - Error
      - ApprovalRequest
      - ApprovalResponse
      - QuestionAsked
      - TaskEnded
      - SessionClosed
    WebhookMessage:
      type: object
      description: 'The body of a webhook. It holds no payload: read the event itself for that.'
      required:
      - type
      - session_id
      - event_id
      - timestamp
      properties:
        type:
          $ref: '#/components/schemas/WebhookEvent'
        session_id:
          type: string
        turn_id:
          oneOf:
          - $ref: '#/components/schemas/TurnId'
            description: Null outside a turn.
          - type: 'null'
        event_id:
          type: integer
          format: int64
          description: The event's `id` in the session's stream.
          minimum: 0
        timestamp:
          $ref: '#/components/schemas/Timestamp'
          description: Of the event, and not of this delivery.
        tenant:
          type:
          - string
          - 'null'
          description: Absent for the sessions of the server's owner.
        completion_status:
          oneOf:
          - $ref: '#/components/schemas/Completion'
            description: Of a `TurnEnd`.
          - type: 'null'
        code:
          oneOf:
          - $ref: '#/components/schemas/FailureCode'
            description: Of an `Error`.
          - type: 'null'
        effects:
          oneOf:
          - $ref: '#/components/schemas/Effects'
            description: Of a `TurnEnd` or an `Error`.
          - type: 'null'
        task_id:
          oneOf:
          - $ref: '#/components/schemas/TaskId'
            description: Of a `TaskEnded`.
          - type: 'null'
    Written:
      type: object
      required:
      - etag
      properties:
        etag:
          type: string
          description: As the `ETag` header has it.
  responses:
    Refusal:
      description: Refused. Below 500, nothing was changed.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
  securitySchemes:
    api_key:
      type: apiKey
      in: header
      name: X-API-Key
    bearer:
      type: http
      scheme: bearer
    session_token:
      type: apiKey
      in: query
      name: token
      description: A token for one session. It also works as a bearer.
security:
- bearer: []
- api_key: []
- session_token: []
